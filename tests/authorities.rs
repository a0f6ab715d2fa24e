//! Keys and thresholds, through the command line.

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
    sandbox.run("release dir cosigned");
    assert_says(sandbox.run("verify dir/public/v1/bundle --trust dir/trust.toml"), "epoch 2");

    sandbox.fails("cosign second first --trust dir/trust.toml --out again", "rollback");
    sandbox.write("damaged", [&sandbox.read("cosigned")[..], b"x"].concat());
    sandbox.fails("cosign second damaged --trust dir/trust.toml --out again", "extra bytes");
    assert!(!sandbox.path("again").exists());
}
