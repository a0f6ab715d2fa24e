//! Vets an ONNX file before tract loads it.
//!
//! An authority is not trusted with the client's files, memory or time. So the graph must be a
//! plain chain of dense layers, each of whose weights is in the file and is used once. Loading
//! and running it then cost in proportion to the file's size.

use std::collections::HashMap;

use prost::Message;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::{ModelProto, NodeProto, TensorProto, TensorShapeProto, TypeProto, type_proto};

use crate::FEATURES;

/// The first operator set in which `DequantizeLinear` takes a scale for each row.
pub(crate) const OPSET: i64 = 13;
const MOST_NODES: usize = 32;
const MOST_BYTES_BESIDE_WEIGHTS: usize = 16 << 10;

/// Only the weights of a `ModelProto`. Decoded in full, two bytes of a file can take over a
/// kilobyte of memory, so this is read first.
#[derive(Message)]
pub(crate) struct Outline {
    #[prost(message, required, tag = "7")]
    graph: GraphOutline,
}

#[derive(Message)]
struct GraphOutline {
    #[prost(message, repeated, tag = "5")]
    initializer: Vec<TensorOutline>,
}

#[derive(Message)]
struct TensorOutline {
    #[prost(bytes = "vec", tag = "9")]
    raw_data: Vec<u8>,
}

impl Outline {
    /// Checks that a file of `length` bytes is nearly all weights.
    pub(crate) fn vet(&self, length: usize) -> Result<(), &'static str> {
        let weights: usize = self.graph.initializer.iter().map(|one| one.raw_data.len()).sum();
        let rest = length - weights;
        ensure(rest <= MOST_BYTES_BESIDE_WEIGHTS, "it has over 16 KiB beside its weights")
    }
}

struct Constant {
    shape: Vec<usize>,
    is_int8: bool,
}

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
        let repeated = unused.insert(&tensor.name, constant(tensor)?).is_some();
        ensure(!repeated && tensor.name != input.name, "two values have one name")?;
    }
    let mut names: Vec<_> = unused.keys().copied().chain([&input.name]).collect();
    let (mut flowing, mut width) = (&input.name, FEATURES);
    for node in &graph.node {
        let result = result(node)?;
        ensure(!names.contains(&result), "two values have one name")?;
        names.push(result);
        let mut take = |name, is_int8| {
            let constant = unused.remove(name).ok_or("a weight is missing or is used twice")?;
            ensure(constant.is_int8 == is_int8, "a weight has the wrong type")
                .map(|()| constant.shape)
        };
        match (node.op_type.as_str(), &node.input[..]) {
            ("DequantizeLinear", [weights, scales]) => {
                let (shape, scales) = (take(weights, true)?, take(scales, false)?);
                ensure(shape.len() == 2 && scales == shape[..1], "a scale does not fit")?;
                unused.insert(result, Constant { shape, is_int8: false });
                continue;
            }
            ("Gemm", [from, weights, bias]) if from == flowing => {
                let (weights, bias) = (take(weights, false)?, take(bias, false)?);
                let fits = bias.len() == 1 && weights == [width, bias[0]];
                ensure(fits, "a layer does not fit the one before it")?;
                width = bias[0];
            }
            ("Relu" | "Softmax", [from]) if from == flowing => {}
            _ => return Err("it is not a chain of DequantizeLinear, Gemm, Relu and Softmax"),
        }
        flowing = result;
    }
    ensure(*flowing == output.name, "its output is not its last layer")?;
    ensure(unused.is_empty(), "it has weights that nothing uses")?;
    let is_row = input.r#type == Some(row_of_floats(FEATURES));
    ensure(is_row && !input.name.is_empty(), "its input is not one row of features")?;
    Ok(width)
}

pub(crate) fn row_of_floats(length: usize) -> TypeProto {
    let dimension = |length| Dimension {
        value: Some(dimension::Value::DimValue(length)),
        ..Dimension::default()
    };
    let shape = Some(TensorShapeProto { dim: [1, length as i64].map(dimension).into() });
    let tensor = type_proto::Tensor { elem_type: DataType::Float.into(), shape };
    TypeProto { value: Some(type_proto::Value::TensorType(tensor)), ..TypeProto::default() }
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

fn constant(tensor: &TensorProto) -> Result<Constant, &'static str> {
    let internal = tensor.external_data.is_empty() && tensor.data_location.unwrap_or(0) == 0;
    ensure(internal, "it refers to an external file")?;
    let bytes_a_value = match tensor.data_type() {
        DataType::Int8 => 1_usize,
        DataType::Float => 4,
        _ => return Err("a tensor is neither float nor int8"),
    };
    let shape: Vec<_> = tensor.dims.iter().map(|&n| usize::try_from(n).unwrap_or(0)).collect();
    let bytes = shape.iter().try_fold(bytes_a_value, |bytes, &length| bytes.checked_mul(length));
    let whole = !tensor.raw_data.is_empty() && bytes == Some(tensor.raw_data.len());
    ensure(whole && !tensor.name.is_empty(), "a tensor's shape does not match its bytes")?;
    Ok(Constant { shape, is_int8: tensor.data_type() == DataType::Int8 })
}

fn ensure(holds: bool, cause: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(cause) }
}
