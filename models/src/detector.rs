//! Runs a bundle's ONNX file.

use std::fmt;
use std::sync::Arc;

use prost::Message;
use tract_core::ops::einsum::EinSum;
use tract_core::ops::math;
use tract_core::ops::nn::{Softmax, SoftmaxKind};
use tract_core::prelude::*;

use crate::features::{FEATURES, Features};
use crate::graph::{self, Operator};
use crate::proto::Model;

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
        let model = Model::decode(onnx).map_err(broken)?;
        let (chain, classes) = graph::vet(&model).map_err(DetectorError::NotAllowed)?;
        Ok(Self { plan: compile(&chain).map_err(broken)?, classes })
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

fn compile(chain: &[Operator]) -> TractResult<Arc<TypedRunnableModel>> {
    let mut model = TypedModel::default();
    let mut row = model.add_source("features", f32::fact([1, FEATURES]))?;
    for operator in chain {
        row = match operator {
            Operator::Gemm { weights, bias } => {
                let product = EinSum::with_default_compute("mk,kn->mn".parse()?, DatumType::F32);
                let weights = matrix(&mut model, weights, bias.len())?;
                let bias = matrix(&mut model, bias, bias.len())?;
                let product = wire(&mut model, product, &[row, weights])?;
                wire(&mut model, math::add(), &[product, bias])?
            }
            Operator::Relu => {
                let zero = matrix(&mut model, &[0.0], 1)?;
                wire(&mut model, math::max(), &[row, zero])?
            }
            Operator::Softmax => {
                wire(&mut model, Softmax::new(tvec![1], None, SoftmaxKind::Softmax), &[row])?
            }
        };
    }
    model.select_output_outlets(&[row])?;
    model.into_optimized()?.into_runnable()
}

fn matrix(model: &mut TypedModel, values: &[f32], columns: usize) -> TractResult<OutletId> {
    let tensor = Tensor::from_shape(&[values.len() / columns, columns], values)?;
    model.add_const(model.nodes().len().to_string(), tensor)
}

fn wire(
    model: &mut TypedModel,
    operator: impl Into<Box<dyn TypedOp>>,
    inputs: &[OutletId],
) -> TractResult<OutletId> {
    Ok(model.wire_node(model.nodes().len().to_string(), operator, inputs)?[0])
}

fn broken(cause: impl fmt::Display) -> DetectorError {
    DetectorError::Broken(format!("{cause:#}"))
}
