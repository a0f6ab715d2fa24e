//! Trains a small dense network to name a site from its bursts.

use ndarray::{Array, Array2, Axis, Dimension, Ix1, Ix2, Zip};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::features::{FEATURES, Features};
use crate::onnx::{self, Layer, Precision};

const BATCH: usize = 128;
const LEARNING_RATE: f32 = 0.005;
const WEIGHT_DECAY: f32 = 0.05;
const DROPOUT: f32 = 3.0 / 16.0;
/// Adam's β₁ and β₂: how much of a gradient's mean, and of its mean square, outlasts a step.
const MEMORY: [f32; 2] = [0.9, 0.999];
/// A logit counts as at most this far below the largest. Further down come subnormal numbers, on
/// which processors are many times slower.
const DEEPEST_LOGIT: f32 = 30.0;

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
    layers: [Layer; 2],
    /// The mean and standard deviation of each feature, which the first layer expects removed.
    spread: Vec<(f32, f32)>,
}

impl Network {
    /// Trains on `examples` and their classes, calling `progress` after each pass.
    ///
    /// # Panics
    ///
    /// If an example's class is not below `training.classes`.
    pub fn train(
        examples: &[(Features, usize)],
        training: Training,
        progress: impl Fn(usize),
    ) -> Self {
        let mut rng = StdRng::seed_from_u64(training.seed);
        let spread = spread(examples);
        let mut layers = [
            Dense::new(FEATURES, training.hidden, &mut rng),
            Dense::new(training.hidden, training.classes, &mut rng),
        ];

        let mut order: Vec<_> = examples.iter().collect();
        let (mut step, steps) = (0, training.passes * order.len().div_ceil(BATCH));
        for pass in 1..=training.passes {
            order.shuffle(&mut rng);
            for batch in order.chunks(BATCH) {
                let inputs = Array2::from_shape_fn((batch.len(), FEATURES), |(row, at)| {
                    (batch[row].0[at] - spread[at].0) / spread[at].1
                });
                let inputs = dropout(batch.len(), FEATURES, &mut rng) * inputs;
                let kept = dropout(batch.len(), training.hidden, &mut rng);
                let classes: Vec<_> = batch.iter().map(|&&(_, class)| class).collect();
                backpropagate(&mut layers, &inputs, &kept, &classes);

                step += 1;
                // A short warm-up, then a straight line down to zero.
                let done = step as f32 / steps as f32;
                let rate = LEARNING_RATE * (10.0 * done).min(1.0 - done);
                for layer in &mut layers {
                    layer.weights.descend(rate, step);
                    layer.bias.descend(rate, step);
                }
            }
            progress(pass);
        }
        let finish =
            |dense: Dense| Layer { weights: dense.weights.values, bias: dense.bias.values };
        Self { layers: layers.map(finish), spread }
    }

    /// The network as a standard ONNX file, from `features` to `probabilities`.
    pub fn to_onnx(&self, precision: Precision) -> Vec<u8> {
        onnx::export(&self.layers, &self.spread, precision)
    }
}

/// Sets each gradient to that of the batch's mean cross-entropy. `kept` is the hidden dropout.
fn backpropagate(
    [first, second]: &mut [Dense; 2],
    inputs: &Array2<f32>,
    kept: &Array2<f32>,
    classes: &[usize],
) {
    let hidden = first.apply(inputs).mapv_into(|x| x.max(0.0)) * kept;
    let mut errors = second.apply(&hidden);
    for (mut row, &class) in errors.rows_mut().into_iter().zip(classes) {
        let largest = row.fold(f32::MIN, |largest, &logit| largest.max(logit));
        row.mapv_inplace(|logit| (logit - largest).max(-DEEPEST_LOGIT).exp());
        row /= row.sum();
        row[class] -= 1.0;
    }
    errors /= classes.len() as f32;
    second.set_gradients(&hidden, &errors);

    let mut errors = errors.dot(&second.weights.values.t()) * kept;
    errors.zip_mut_with(&hidden, |error, &unit| *error *= f32::from(unit > 0.0));
    first.set_gradients(inputs, &errors);
}

struct Dense {
    weights: Parameters<Ix2>,
    bias: Parameters<Ix1>,
}

impl Dense {
    fn new(inputs: usize, outputs: usize, rng: &mut StdRng) -> Self {
        let bound = (3.0 / inputs as f32).sqrt();
        let weights =
            Array::from_shape_simple_fn((inputs, outputs), || rng.random_range(-bound..bound));
        Self { weights: Parameters::new(weights), bias: Parameters::new(Array::zeros(outputs)) }
    }

    fn apply(&self, inputs: &Array2<f32>) -> Array2<f32> {
        inputs.dot(&self.weights.values) + &self.bias.values
    }

    /// `errors` are the gradients at the outputs that `inputs` gave.
    fn set_gradients(&mut self, inputs: &Array2<f32>, errors: &Array2<f32>) {
        self.weights.gradients = inputs.t().dot(errors);
        self.bias.gradients = errors.sum_axis(Axis(0));
    }
}

struct Parameters<D> {
    values: Array<f32, D>,
    gradients: Array<f32, D>,
    means: Array<f32, D>,
    mean_squares: Array<f32, D>,
}

impl<D: Dimension> Parameters<D> {
    fn new(values: Array<f32, D>) -> Self {
        let [gradients, means, mean_squares] = [(); 3].map(|()| Array::zeros(values.raw_dim()));
        Self { values, gradients, means, mean_squares }
    }

    /// One step of AdamW (Loshchilov and Hutter, 2019). Steps count from 1.
    fn descend(&mut self, rate: f32, step: usize) {
        let unbias = MEMORY.map(|memory| 1.0 / (1.0 - memory.powf(step as f32)));
        Zip::from(&mut self.values)
            .and(&self.gradients)
            .and(&mut self.means)
            .and(&mut self.mean_squares)
            .for_each(|value, &gradient, mean, mean_square| {
                *mean += (1.0 - MEMORY[0]) * (gradient - *mean);
                *mean_square += (1.0 - MEMORY[1]) * (gradient * gradient - *mean_square);
                let slope = *mean * unbias[0] / ((*mean_square * unbias[1]).sqrt() + 1e-8);
                *value -= rate * (slope + WEIGHT_DECAY * *value);
            });
    }
}

/// Factors that zero some values at random, and raise the others to keep the mean.
fn dropout(rows: usize, columns: usize, rng: &mut StdRng) -> Array2<f32> {
    let mut draws = vec![0u8; rows * columns];
    rng.fill(&mut draws[..]);
    let (limit, gain) = ((DROPOUT * 256.0) as u8, 1.0 / (1.0 - DROPOUT));
    Array2::from_shape_fn((rows, columns), |(row, at)| {
        gain * f32::from(draws[row * columns + at] >= limit)
    })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Detector, detector_features, rank};

    #[test]
    fn a_network_still_tells_its_classes_apart_once_tract_runs_it() {
        let visit = |class: u32, noise: u32| {
            (detector_features(&[1 + noise % 3, 40 * (1 + class) + noise]), class as usize)
        };
        let examples: Vec<_> = (0..30).map(|at| visit(at % 3, 2 * (at / 3))).collect();
        let network = Network::train(&examples, Training::of_detector(3, 30), |_| {});
        for precision in [Precision::Float, Precision::Int8] {
            let detector = Detector::load(&network.to_onnx(precision)).unwrap();
            for (features, class) in (0..3).map(|class| visit(class, 7)) {
                assert_eq!(rank(&detector.probabilities(&features).unwrap(), class), 0);
            }
        }
    }

    #[test]
    fn each_gradient_is_the_slope_of_the_loss() {
        let rng = &mut StdRng::seed_from_u64(1);
        let mut layers = [Dense::new(4, 6, rng), Dense::new(6, 3, rng)];
        let inputs = Array::from_shape_simple_fn((5, 4), || rng.random_range(-2.0..2.0));
        let (kept, classes) = (dropout(5, 6, rng), [0, 2, 1, 1, 0]);
        backpropagate(&mut layers, &inputs, &kept, &classes);
        let gradients = (layers.each_ref())
            .map(|layer| (layer.weights.gradients.clone(), layer.bias.gradients.clone()));

        let loss = |[first, second]: &[Dense; 2]| {
            let odds = second.apply(&(first.apply(&inputs).mapv(|x| x.max(0.0)) * &kept)).exp();
            let surprise = |row: usize| (odds.row(row).sum() / odds[(row, classes[row])]).ln();
            (0..5).map(surprise).sum::<f32>() / 5.0
        };
        let mut check = |gradient: f32, nudge: &dyn Fn(&mut [Dense; 2], f32)| {
            let [above, below, _] = [1e-3, -2e-3, 1e-3].map(|by| {
                nudge(&mut layers, by);
                loss(&layers)
            });
            let slope = (above - below) / 2e-3;
            assert!((gradient - slope).abs() < 2e-3, "{gradient} is not {slope}");
        };
        for (depth, (weights, bias)) in gradients.into_iter().enumerate() {
            for (at, &gradient) in weights.indexed_iter() {
                check(gradient, &|layers, by| layers[depth].weights.values[at] += by);
            }
            for (at, &gradient) in bias.indexed_iter() {
                check(gradient, &|layers, by| layers[depth].bias.values[at] += by);
            }
        }
    }
}
