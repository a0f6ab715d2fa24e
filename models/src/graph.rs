//! Vets an ONNX graph, and gives its operators for tract to run.
//!
//! An authority is not trusted with the client's files, memory or time. So the graph must be a
//! plain chain of dense layers, each of whose weights is in the file and is used once. Loading
//! and running it then cost no more than the file's size.

use std::collections::HashMap;

use crate::FEATURES;
use crate::proto::{FLOAT, INT8, Model, Node, Tensor};

/// The first operator set in which `DequantizeLinear` takes a scale for each row.
pub(crate) const OPSET: i64 = 13;
const MOST_NODES: usize = 32;

/// One link of the chain. Each takes a row of floats and gives one.
pub(crate) enum Operator {
    /// `weights` has a row for each input, as long as `bias`.
    Gemm {
        weights: Vec<f32>,
        bias: Vec<f32>,
    },
    Relu,
    Softmax,
}

struct Constant {
    shape: Vec<usize>,
    is_int8: bool,
    values: Vec<f32>,
}

/// The operators and the number of classes, or why the model is refused.
pub(crate) fn vet(model: &Model) -> Result<(Vec<Operator>, usize), &'static str> {
    let graph = model.graph.as_ref().ok_or("it has no graph")?;
    let standard =
        matches!(&model.opset_import[..], [set] if set.domain.is_empty() && set.version == OPSET);
    ensure(standard && model.functions.is_empty(), "it is not plain ONNX of operator set 13")?;
    ensure(graph.node.len() <= MOST_NODES, "it has more than 32 operators")?;
    ensure(graph.sparse_initializer.is_empty(), "it has sparse tensors")?;
    let ([input], [output]) = (&graph.input[..], &graph.output[..]) else {
        return Err("it does not have one input and one output");
    };

    let mut unused = HashMap::new();
    for tensor in &graph.initializer {
        let repeated = unused.insert(&tensor.name, constant(tensor)?).is_some();
        ensure(!repeated && tensor.name != input.name, "two values have one name")?;
    }
    let mut names: Vec<_> = unused.keys().copied().chain([&input.name]).collect();
    let (mut chain, mut flowing, mut width) = (Vec::new(), &input.name, FEATURES);
    for node in &graph.node {
        let result = result(node)?;
        ensure(!names.contains(&result), "two values have one name")?;
        names.push(result);
        let mut take = |name, is_int8| {
            let constant = unused.remove(name).ok_or("a weight is missing or is used twice")?;
            ensure(constant.is_int8 == is_int8, "a weight has the wrong type").map(|()| constant)
        };
        chain.push(match (node.op_type.as_str(), &node.input[..]) {
            ("DequantizeLinear", [weights, scales]) => {
                let weights = dequantize(take(weights, true)?, &take(scales, false)?)?;
                unused.insert(result, weights);
                continue;
            }
            ("Gemm", [from, weights, bias]) if from == flowing => {
                let (weights, bias) = (take(weights, false)?, take(bias, false)?);
                let fits = bias.shape.len() == 1 && weights.shape == [width, bias.values.len()];
                ensure(fits, "a layer does not fit the one before it")?;
                width = bias.values.len();
                Operator::Gemm { weights: weights.values, bias: bias.values }
            }
            ("Relu", [from]) if from == flowing => Operator::Relu,
            ("Softmax", [from]) if from == flowing => Operator::Softmax,
            _ => return Err("it is not a chain of DequantizeLinear, Gemm, Relu and Softmax"),
        });
        flowing = result;
    }
    ensure(*flowing == output.name, "its output is not its last layer")?;
    ensure(unused.is_empty(), "it has weights that nothing uses")?;
    Ok((chain, width))
}

fn dequantize(mut weights: Constant, scales: &Constant) -> Result<Constant, &'static str> {
    ensure(weights.shape.len() == 2 && scales.shape == weights.shape[..1], "a scale does not fit")?;
    for (row, scale) in weights.values.chunks_mut(weights.shape[1]).zip(&scales.values) {
        row.iter_mut().for_each(|weight| *weight *= scale);
    }
    Ok(Constant { is_int8: false, ..weights })
}

fn result(node: &Node) -> Result<&String, &'static str> {
    let plain = match &node.attribute[..] {
        [] => node.op_type != "DequantizeLinear",
        [axis] => node.op_type == "DequantizeLinear" && axis.name == "axis" && axis.i == 0,
        _ => false,
    };
    match &node.output[..] {
        [result] if plain && node.domain.is_empty() && !result.is_empty() => Ok(result),
        _ => Err("an operator has unexpected attributes or outputs"),
    }
}

fn constant(tensor: &Tensor) -> Result<Constant, &'static str> {
    let internal = tensor.external_data.is_empty() && tensor.data_location == 0;
    ensure(internal, "it refers to an external file")?;
    let bytes = &tensor.raw_data;
    let values: Vec<f32> = match (tensor.data_type, bytes.as_chunks()) {
        (INT8, _) => bytes.iter().map(|byte| byte.cast_signed().into()).collect(),
        (FLOAT, (floats, [])) => floats.iter().copied().map(f32::from_le_bytes).collect(),
        (FLOAT, _) => Vec::new(),
        _ => return Err("a tensor is neither float nor int8"),
    };
    let shape: Vec<_> = tensor.dims.iter().map(|&n| usize::try_from(n).unwrap_or(0)).collect();
    let count = shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length));
    let whole = !tensor.name.is_empty() && !values.is_empty() && count == Some(values.len());
    ensure(whole, "a tensor's shape does not match its bytes")?;
    Ok(Constant { shape, is_int8: tensor.data_type == INT8, values })
}

fn ensure(holds: bool, cause: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(cause) }
}
