//! Shows an error: its cause, and the advice that it gives.

use std::error::Error;
use std::io;

/// The cause, and on a line of its own what to do next.
pub(crate) fn explain(error: &anyhow::Error) -> String {
    [&*cause(error)].into_iter().chain(advice(error)).collect::<Vec<_>>().join("\n")
}

pub(crate) fn cause(error: &anyhow::Error) -> String {
    let mut text = String::new();
    // A library's message usually holds its source's already.
    for cause in error.chain().map(|cause| cause.to_string()) {
        if !text.contains(cause.trim_end()) {
            text = text + ": " + cause.trim_end();
        }
    }
    // A terminal must only print it, whatever file's name is in it.
    let printable = |c: char| match c {
        '\n' => c.into(),
        _ if c.is_control() => c.escape_debug().to_string(),
        _ => c.into(),
    };
    text.trim_start_matches(": ").chars().map(printable).collect()
}

pub(crate) fn advice(error: &anyhow::Error) -> Option<&'static str> {
    error.chain().find_map(own_advice)
}

/// `Error` has no method for advice, so each type that gives some is asked by name.
fn own_advice(cause: &(dyn Error + 'static)) -> Option<&'static str> {
    macro_rules! ask {
        ($library:ident: $($error:ident),+) => {{$(
            if let Some(error) = cause.downcast_ref::<$library::$error>() {
                return Some(error.advice());
            }
        )+}};
    }
    ask!(mockingbird_client: CacheError, FetchError, InstallError, LoadError, PlanError);
    ask!(mockingbird_client: RefreshError, TrustError);
    ask!(mockingbird_transport: ControlError, SetupError);
    #[cfg(feature = "directory")]
    ask!(mockingbird_server: HomeError, MirrorError, ServeError);
    #[cfg(feature = "directory")]
    ask!(mockingbird_traces: ReadError, WriteError);
    #[cfg(feature = "collect")]
    ask!(mockingbird_collect: CollectError, ListError);
    #[cfg(feature = "lab")]
    ask!(mockingbird_lab: AuditError, SpecError, TrialError, Untimed);
    Some(match cause.downcast_ref::<io::Error>()?.kind() {
        io::ErrorKind::IsADirectory => {
            "Name a file. A directory's are DIR/public/v1/bundle and DIR/trust.toml."
        }
        _ => "Check the path, its permissions and the free space, and try again.",
    })
}
