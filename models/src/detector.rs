//! Runs a bundle's ONNX file.

use std::fmt;
use std::sync::Arc;

use prost::Message;
use tract_onnx::pb::ModelProto;
use tract_onnx::prelude::*;

use crate::features::{FEATURES, Features};
use crate::graph::{self, Outline};

/// Room for 10,000 sites. It bounds a call's time too, since each weight is used once.
const LARGEST_FILE: usize = 2 << 20;

/// A loaded detector. Threads can share one.
pub struct Detector {
    plan: Arc<TypedRunnableModel>,
    classes: usize,
}

/// Why a detector cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DetectorError {
    /// The file is past the size limit.
    #[error("the detector has {0} bytes, and the limit is {LARGEST_FILE}")]
    TooLarge(usize),
    /// The graph is more than a chain of dense layers.
    #[error("the detector is not allowed: {0}")]
    NotAllowed(&'static str),
    /// The file is no ONNX model, or tract cannot run it.
    #[error("the detector does not run: {0}")]
    Broken(String),
    /// An output is not a number from 0 to 1.
    #[error("the detector's output is not a probability")]
    NotAProbability,
}

impl Detector {
    /// Vets and loads an ONNX file.
    pub fn load(onnx: &[u8]) -> Result<Self, DetectorError> {
        if onnx.len() > LARGEST_FILE {
            return Err(DetectorError::TooLarge(onnx.len()));
        }
        let outline = Outline::decode(onnx).map_err(broken)?;
        outline.vet(onnx.len()).map_err(DetectorError::NotAllowed)?;
        let model = ModelProto::decode(onnx).map_err(broken)?;
        let classes = graph::vet(&model).map_err(DetectorError::NotAllowed)?;
        Ok(Self { plan: compile(&model).map_err(broken)?, classes })
    }

    /// How many sites it tells apart.
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// The probability of each site.
    pub fn probabilities(&self, features: &Features) -> Result<Vec<f32>, DetectorError> {
        let run = || -> TractResult<Vec<f32>> {
            let outputs =
                self.plan.run(tvec![Tensor::from_shape(&[1, FEATURES], features)?.into()])?;
            Ok(outputs[0].view().as_slice::<f32>()?.to_vec())
        };
        let probabilities = run().map_err(broken)?;
        // Softmax can overshoot 1 by a rounding error.
        let sound = probabilities.iter().all(|probability| (0.0..1.001).contains(probability));
        if sound && probabilities.len() == self.classes {
            Ok(probabilities)
        } else {
            Err(DetectorError::NotAProbability)
        }
    }
}

impl fmt::Debug for Detector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detector").field("classes", &self.classes).finish_non_exhaustive()
    }
}

fn compile(model: &ModelProto) -> TractResult<Arc<TypedRunnableModel>> {
    // Every shape follows from the input's and the weights', which have been vetted.
    let onnx = tract_onnx::onnx().with_ignore_output_shapes(true).with_ignore_value_info(true);
    onnx.model_for_proto_model(model)?.into_optimized()?.into_runnable()
}

fn broken(cause: impl fmt::Display) -> DetectorError {
    DetectorError::Broken(format!("{cause:#}"))
}
