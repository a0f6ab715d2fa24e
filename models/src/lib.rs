//! Mockingbird's detector: the small network that the walk has to fool.
//!
//! A client needs only [`Detector`], which runs a bundle's ONNX file with tract-onnx. The `train`
//! feature adds what a directory or an audit needs: `Network`, which trains and exports that
//! file, and `Forest`, which estimates what an observer learns.

mod detector;
mod features;
#[cfg(feature = "train")]
mod forest;
mod graph;
#[cfg(feature = "train")]
mod network;
#[cfg(feature = "train")]
mod onnx;

pub use detector::{Detector, DetectorError};
pub use features::{FEATURES, Features, detector_features, features};
#[cfg(feature = "train")]
pub use forest::{Forest, rank};
#[cfg(feature = "train")]
pub use network::{Network, Training};
#[cfg(feature = "train")]
pub use onnx::Precision;
