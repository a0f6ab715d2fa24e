//! Trains a small dense network to name a site from its bursts.

use candle_core::{Device, Tensor, Var};
use candle_nn::{AdamW, Optimizer, ParamsAdamW, loss};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::features::{FEATURES, Features};
use crate::onnx::{self, Layer, Precision};

const BATCH: usize = 128;
const LEARNING_RATE: f64 = 0.005;
const WEIGHT_DECAY: f64 = 0.05;
const DROPOUT: f32 = 3.0 / 16.0;

/// How to train.
#[derive(Clone, Copy, Debug)]
pub struct Training {
    /// The number of classes.
    pub classes: usize,
    /// The width of the hidden layer.
    pub hidden: usize,
    /// How often to go through the examples.
    pub passes: usize,
    /// Fixes the first weights, the order of examples and the dropout.
    pub seed: u64,
}

impl Training {
    /// For a bundle's detector, which must be small, on this many examples.
    pub fn of_detector(classes: usize, examples: usize) -> Self {
        // A small set needs more passes to get as many steps.
        let passes = (300 * BATCH / examples.max(1)).clamp(30, 150);
        Self { classes, hidden: 128, passes, seed: 0 }
    }
}

/// A trained network.
#[derive(Debug)]
pub struct Network {
    layers: Vec<Layer>,
    /// The mean and standard deviation of each feature, which the first layer expects removed.
    spread: Vec<(f32, f32)>,
}

/// Why training failed.
#[derive(Debug, thiserror::Error)]
#[error("training failed: {0}")]
pub struct TrainError(#[from] candle_core::Error);

impl Network {
    /// Trains on `examples` and their classes, calling `progress` after each pass.
    pub fn train(
        examples: &[(Features, usize)],
        training: Training,
        progress: impl Fn(usize),
    ) -> Result<Self, TrainError> {
        let mut rng = StdRng::seed_from_u64(training.seed);
        let spread = spread(examples);
        let layers = [
            Dense::new(FEATURES, training.hidden, &mut rng)?,
            Dense::new(training.hidden, training.classes, &mut rng)?,
        ];
        let variables = layers.iter().flat_map(|layer| [layer.weights.clone(), layer.bias.clone()]);
        let settings = ParamsAdamW { weight_decay: WEIGHT_DECAY, ..ParamsAdamW::default() };
        let mut optimizer = AdamW::new(variables.collect(), settings)?;

        let mut order: Vec<_> = examples.iter().collect();
        let steps = (training.passes * order.len().div_ceil(BATCH)) as f64;
        let mut step = 0.0;
        for pass in 1..=training.passes {
            order.shuffle(&mut rng);
            for batch in order.chunks(BATCH) {
                step += 1.0;
                // A short warm-up, then a straight line down to zero.
                optimizer.set_learning_rate(
                    LEARNING_RATE * (10.0 * step / steps).min(1.0 - step / steps),
                );
                let inputs = batch.iter().flat_map(|(features, _)| {
                    features
                        .iter()
                        .zip(&spread)
                        .map(|(x, (mean, deviation))| (x - mean) / deviation)
                });
                let inputs =
                    Tensor::from_vec(inputs.collect(), (batch.len(), FEATURES), &Device::Cpu)?;
                let hidden = layers[0].apply(&inputs, &mut rng)?.relu()?;
                let logits = layers[1].apply(&hidden, &mut rng)?;
                let classes = batch.iter().map(|&&(_, class)| class as u32);
                let classes = Tensor::from_iter(classes, &Device::Cpu)?;
                optimizer.backward_step(&loss::cross_entropy(&logits, &classes)?)?;
            }
            progress(pass);
        }
        let layers = layers.iter().map(Dense::finish).collect::<candle_core::Result<_>>()?;
        Ok(Self { layers, spread })
    }

    /// The network as a standard ONNX file, from `features` to `probabilities`.
    pub fn to_onnx(&self, precision: Precision) -> Vec<u8> {
        onnx::export(&self.layers, &self.spread, precision)
    }
}

struct Dense {
    weights: Var,
    bias: Var,
}

impl Dense {
    fn new(inputs: usize, outputs: usize, rng: &mut StdRng) -> candle_core::Result<Self> {
        let bound = (3.0 / inputs as f32).sqrt();
        let weights = (0..inputs * outputs).map(|_| rng.random_range(-bound..bound)).collect();
        Ok(Self {
            weights: Var::from_vec(weights, (inputs, outputs), &Device::Cpu)?,
            bias: Var::from_vec(vec![0f32; outputs], outputs, &Device::Cpu)?,
        })
    }

    fn apply(&self, inputs: &Tensor, rng: &mut StdRng) -> candle_core::Result<Tensor> {
        dropout(inputs, rng)?.matmul(&self.weights)?.broadcast_add(&self.bias)
    }

    fn finish(&self) -> candle_core::Result<Layer> {
        Ok(Layer { rows: self.weights.to_vec2()?, bias: self.bias.to_vec1()? })
    }
}

/// Candle's own dropout cannot be seeded on the CPU.
fn dropout(x: &Tensor, rng: &mut StdRng) -> candle_core::Result<Tensor> {
    let mut draws = vec![0u8; x.elem_count()];
    rng.fill(&mut draws[..]);
    let (limit, gain) = ((DROPOUT * 256.0) as u8, 1.0 / (1.0 - DROPOUT));
    let mask = draws.iter().map(|&draw| if draw < limit { 0.0 } else { gain }).collect();
    x * Tensor::from_vec(mask, x.shape(), &Device::Cpu)?
}

fn spread(examples: &[(Features, usize)]) -> Vec<(f32, f32)> {
    let count = examples.len().max(1) as f32;
    let of_feature = |at: usize| {
        let values = || examples.iter().map(|(features, _)| features[at]);
        let mean = values().sum::<f32>() / count;
        let variance = values().map(|x| (x - mean).powi(2)).sum::<f32>() / count;
        // The floor keeps a feature that hardly varied in training from swamping the rest later.
        (mean, variance.sqrt().max(0.05))
    };
    (0..FEATURES).map(of_feature).collect()
}
