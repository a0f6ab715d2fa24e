//! Vets an ONNX graph before tract sees it.
//!
//! An authority is not trusted with the client's files, memory or time. So the graph must be a
//! plain chain of dense layers, each of whose weights is in the file and is used once. Loading
//! and running it then cost no more than the file's size.

use std::collections::HashMap;

use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{ModelProto, NodeProto, TensorProto};

use crate::FEATURES;

/// The first operator set in which `DequantizeLinear` takes a scale for each row.
pub(crate) const OPSET: i64 = 13;
const MOST_NODES: usize = 32;

/// The number of classes, or why the model is refused.
pub(crate) fn vet(model: &ModelProto) -> Result<usize, &'static str> {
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
        let repeated = unused.insert(&tensor.name, shape(tensor)?).is_some();
        ensure(!repeated && tensor.name != input.name, "two values have one name")?;
    }
    let mut names: Vec<_> = unused.keys().copied().chain([&input.name]).collect();
    let (mut flowing, mut width) = (&input.name, FEATURES);
    for node in &graph.node {
        let result = result(node)?;
        ensure(!names.contains(&result), "two values have one name")?;
        names.push(result);
        let mut take = |name| unused.remove(name).ok_or("a weight is missing or is used twice");
        match (node.op_type.as_str(), &node.input[..]) {
            ("DequantizeLinear", [weights, scales]) => {
                let (weights, scales) = (take(weights)?, take(scales)?);
                ensure(weights.len() == 2 && scales == weights[..1], "a scale does not fit")?;
                unused.insert(result, weights);
                continue;
            }
            ("Gemm", [from, weights, bias]) if from == flowing => {
                match (&take(weights)?[..], &take(bias)?[..]) {
                    (&[rows, columns], &[biases]) if rows == width && columns == biases => {
                        width = columns;
                    }
                    _ => return Err("a layer does not fit the one before it"),
                }
            }
            ("Relu" | "Softmax", [from]) if from == flowing => {}
            _ => return Err("it is not a chain of DequantizeLinear, Gemm, Relu and Softmax"),
        }
        flowing = result;
    }
    ensure(*flowing == output.name, "its output is not its last layer")?;
    ensure(unused.is_empty(), "it has weights that nothing uses")?;
    Ok(width)
}

fn result(node: &NodeProto) -> Result<&String, &'static str> {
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

fn shape(tensor: &TensorProto) -> Result<Vec<usize>, &'static str> {
    let internal = tensor.external_data.is_empty() && tensor.data_location.unwrap_or(0) == 0;
    ensure(internal, "it refers to an external file")?;
    let element = match DataType::try_from(tensor.data_type) {
        Ok(DataType::Float) => size_of::<f32>(),
        Ok(DataType::Int8) => size_of::<i8>(),
        _ => return Err("a tensor is neither float nor int8"),
    };
    let shape: Vec<_> = tensor.dims.iter().map(|&n| usize::try_from(n).unwrap_or(0)).collect();
    let bytes = shape.iter().try_fold(element, |bytes, &length| bytes.checked_mul(length));
    let whole = !tensor.name.is_empty() && bytes != Some(0) && bytes == Some(tensor.raw_data.len());
    ensure(whole, "a tensor's shape does not match its bytes")?;
    Ok(shape)
}

fn ensure(holds: bool, cause: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(cause) }
}
