//! Keys and thresholds, through the command line.

use mockingbird_server::Home;

use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, eventually};

#[test]
fn keys_are_rotated_and_revoked_with_the_identity_offline() {
    let sandbox = Sandbox::published();
    sandbox.shell("mv dir/keys/identity.key offline.key; mockingbird init other; cp -r dir thief");
    sandbox.shell("for _ in 1 2 3 4 5 6; do mockingbird publish thief --traces traces; done");
    let (honest, thief) = (sandbox.start("serve dir"), sandbox.start("serve thief"));
    let fetch = |url: &str| format!("fetch {url} --trust dir/trust.toml --cache cache");
    let publish = |epoch: u64| {
        sandbox.run("publish dir --traces traces");
        eventually("the bundle is served", || sandbox.status(&honest)["epoch"] == epoch);
    };
    sandbox.fails("keys rotate dir", "--identity");
    sandbox.fails("keys rotate dir --identity other/keys/identity.key", "not the directory's");

    sandbox.run("keys rotate dir --identity offline.key");
    publish(2);
    assert_says(sandbox.run(&fetch(&honest.url)), "epoch 2");
    assert_says(sandbox.run(&fetch(&thief.url)), "epoch 7");
    sandbox.fails(&fetch(&honest.url), "rollback");

    sandbox.run("keys revoke dir --identity offline.key");
    publish(3);
    assert_says(sandbox.run(&fetch(&honest.url)), "epoch 3");
    sandbox.fails(&fetch(&thief.url), "revoked");
}

#[test]
fn a_second_authority_checks_and_cosigns() {
    let sandbox = Sandbox::published();
    sandbox.run("init second");
    let second = sandbox.text("second/trust.toml").split('"').nth(1).unwrap().to_owned();
    let both = sandbox.text("dir/trust.toml").replace("threshold = 1", "threshold = 2");
    sandbox.write(
        "dir/trust.toml",
        both.replace("authorities = [", &format!("authorities = [\"{second}\",")),
    );
    sandbox.shell("cp dir/public/v1/bundle first");

    assert_says(sandbox.run("publish dir --traces traces"), "needs more signatures");
    assert!(sandbox.read("dir/public/v1/bundle") == sandbox.read("first"));
    sandbox.fails("release dir dir/pending.bundle", "needs 2");
    sandbox.run("cosign second dir/pending.bundle --trust dir/trust.toml --out cosigned");
    sandbox.run("publish dir --traces traces");
    sandbox.run("release dir cosigned");
    let server = sandbox.start("serve dir");
    assert_says(sandbox.health(&server), "epoch 3 waits");
    drop(server);
    assert_says(sandbox.run("verify dir/public/v1/bundle --trust dir/trust.toml"), "epoch 2");

    sandbox.fails("cosign second first --trust dir/trust.toml --out again", "rollback");
    sandbox.write("damaged", [&sandbox.read("cosigned")[..], b"x"].concat());
    sandbox.fails("cosign second damaged --trust dir/trust.toml --out again", "extra bytes");
    assert!(!sandbox.path("again").exists());
    sandbox.fails("cosign dir first --trust dir/trust.toml --out again", "rollback");

    // One authority's revocation does not free the other to go back. Its own does.
    sandbox.shell("rm -r dir/state dir/public dir/pending.bundle; mockingbird keys revoke dir");
    sandbox.run("publish dir --traces traces --force");
    let cosign = "cosign second dir/pending.bundle --trust dir/trust.toml --out again";
    sandbox.fails(cosign, "rollback");
    sandbox.run("keys revoke second");
    sandbox.run(cosign);
    sandbox.fails("cosign dir dir/pending.bundle --trust dir/trust.toml --out again", "another's");
}

#[test]
fn damage_to_the_live_bundle_allows_no_rollback() {
    let sandbox = Sandbox::published();
    sandbox.shell("cp dir/public/v1/bundle first; mockingbird publish dir --traces traces");
    sandbox.shell("cp dir/public/v1/bundle second; echo >> dir/public/v1/bundle");
    sandbox.fails("release dir first", "rollback");
    assert_says(sandbox.run("release dir second"), "Epoch 2 is live");
}

#[test]
fn a_restored_backup_loses_no_epoch_and_no_revocation() {
    let sandbox = Sandbox::published();
    sandbox
        .shell("cp -r dir backup; cp -r dir keyless; rm -r keyless/keys/signing.key keyless/state");
    assert_says(sandbox.run("keys revoke dir"), "Every earlier key is revoked");
    sandbox.run("publish dir --traces traces");
    sandbox.shell("for to in backup keyless; do cp dir/public/v1/bundle $to/public/v1/; done");
    sandbox.fails("publish backup --traces traces", "lacks a revocation");
    sandbox.fails("publish keyless --traces traces", "keys rotate");
    sandbox.fails("mirror keyless --from http://127.0.0.1:1 --trust dir/trust.toml", "authority");

    let revoked_below = |dir| {
        Home::open(sandbox.path(dir)).unwrap().signer().unwrap().certificate.grant.revoked_below
    };
    for dir in ["backup", "keyless"] {
        assert!(!sandbox.run(&format!("keys rotate {dir}")).contains("revoked"));
        assert_eq!(revoked_below(dir), revoked_below("dir"));
        assert_says(
            sandbox.run(&format!("publish {dir} --traces traces")),
            "Epoch                    3",
        );
    }

    sandbox.shell("rm -r dir/state; truncate -s 100 dir/public/v1/bundle");
    sandbox.fails("publish dir --traces traces", "cannot give the last epoch");
}
