//! Authorities that sign whatever a test hands them, and drafts to hand them.

use std::sync::LazyLock;

use mockingbird_client::Bundle;
use mockingbird_schema::{Draft, Epoch, Grant, SecretKey, Signer, Trust, UnixTime};
use mockingbird_server::Home;
use mockingbird_traces::{Visit, synthetic};

use super::{DAY, now};

/// The time at which the shared drafts were made.
pub(crate) static START: LazyLock<UnixTime> = LazyLock::new(now);

/// 50 sites, with an open world.
pub(crate) static LARGE: LazyLock<Draft> = LazyLock::new(|| {
    draft(&[synthetic::open_world(20, *START), synthetic::visits(50, 10, *START)].concat())
});

/// Three sites.
pub(crate) static SMALL: LazyLock<Draft> =
    LazyLock::new(|| draft(&synthetic::visits(3, 5, *START)));

pub(crate) fn draft(visits: &[Visit]) -> Draft {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::init(folder.path(), &[], *START).unwrap();
    let mut config = home.config().unwrap();
    config.force = true;
    let bundle = home.publish(visits, &config, *START, &|_, _, _| {}).unwrap().bundle;
    Draft {
        manifest: bundle.manifest().clone(),
        references: bundle.references().clone(),
        detector: bundle.detector().to_vec(),
    }
}

pub(crate) fn with_epoch(draft: &Draft, epoch: u64) -> Draft {
    let mut draft = draft.clone();
    draft.manifest.epoch = Epoch(epoch);
    draft
}

/// `draft` as a client has it.
pub(crate) fn loaded(draft: &Draft) -> Bundle {
    Bundle::load(&mut Default::default(), &ALICE.sign(draft), &ALICE.trust(), *START).unwrap()
}

#[derive(Clone, Copy)]
pub(crate) struct Authority(u8);

pub(crate) const ALICE: Authority = Authority(1);
pub(crate) const BOB: Authority = Authority(2);

impl Authority {
    pub(crate) fn identity(self) -> SecretKey {
        SecretKey::from_seed(&[self.0; 32])
    }

    pub(crate) fn trust(self) -> Trust {
        Trust::new(1, vec![self.identity().public()]).unwrap()
    }

    pub(crate) fn signer(self, serial: u8, revoked_below: u8) -> Signer {
        let key =
            SecretKey::from_seed(&std::array::from_fn(|at| [self.0, serial, 0xff][at.min(2)]));
        let (serial, revoked_below) = (serial.into(), revoked_below.into());
        let grant =
            Grant { signing_key: key.public(), serial, revoked_below, expires: *START + 365 * DAY };
        Signer { key, certificate: self.identity().certify(grant) }
    }

    pub(crate) fn sign(self, draft: &Draft) -> Vec<u8> {
        draft.sign(&self.signer(1, 0)).unwrap()
    }
}

/// A client with epoch 5 of `draft` in its cache.
pub(crate) struct Client {
    pub(crate) sandbox: super::sandbox::Sandbox,
    pub(crate) directory: mockingbird_client::Directory,
}

impl Client {
    pub(crate) fn holding(draft: &Draft) -> Self {
        let client = Self::trusting(ALICE.trust());
        client.directory.install(&ALICE.sign(&with_epoch(draft, 5))).unwrap();
        client
    }

    pub(crate) fn trusting(trust: Trust) -> Self {
        let sandbox = super::sandbox::Sandbox::new();
        let directory = mockingbird_client::Directory::open(trust, sandbox.path("cache")).unwrap();
        Self { sandbox, directory }
    }

    /// As after a restart.
    pub(crate) fn reopen(&mut self) {
        let trust = self.directory.trust().clone();
        self.directory =
            mockingbird_client::Directory::open(trust, self.sandbox.path("cache")).unwrap();
    }

    pub(crate) fn epoch(&self) -> Option<u64> {
        self.directory.bundle().map(|bundle| bundle.manifest().epoch.0)
    }

    /// Checks that `bytes` are refused with `cause`, and that nothing is lost.
    #[track_caller]
    pub(crate) fn refuses(&self, bytes: &[u8], cause: &str) {
        let before = (self.sandbox.files("cache"), self.epoch());
        super::assert_says(self.directory.install(bytes).expect_err(cause), cause);
        assert!(before == (self.sandbox.files("cache"), self.epoch()), "the cache changed");
    }

    #[track_caller]
    pub(crate) fn accepts(&self, bytes: &[u8]) {
        self.directory.install(bytes).unwrap();
        assert!(self.directory.bundle().unwrap().bytes() == bytes);
        self.directory.plan("site1.example").unwrap();
    }
}
