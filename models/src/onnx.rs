//! Writes a trained network as an ONNX file.

use ndarray::{Array1, Array2, Axis};
use prost::Message;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{
    AttributeProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto,
    ValueInfoProto,
};

use crate::FEATURES;
use crate::graph::{OPSET, row_of_floats};

/// How weights are stored. Arithmetic is in floats either way, which tract runs faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// One byte a weight, with a scale for each input of a layer.
    Int8,
    /// Four bytes a weight.
    Float,
}

/// A dense layer, with a row of weights for each input.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub(crate) weights: Array2<f32>,
    pub(crate) bias: Array1<f32>,
}

pub(crate) fn export(layers: &[Layer], spread: &[(f32, f32)], precision: Precision) -> Vec<u8> {
    let mut graph = GraphProto { name: "detector".into(), ..GraphProto::default() };
    let mut flowing = "features".to_owned();
    graph.input.push(named_row(&flowing, FEATURES));
    for (depth, layer) in layers.iter().enumerate() {
        if depth > 0 {
            flowing = add_node(&mut graph, "Relu", &[&flowing]);
        }
        let mut layer = layer.clone();
        if precision == Precision::Int8 {
            layer.round_to_int8();
        }
        if depth == 0 {
            layer.absorb(spread);
        }
        let weights = add_weights(&mut graph, &layer, precision);
        let bias = add_floats(&mut graph, &[layer.bias.len()], &layer.bias);
        flowing = add_node(&mut graph, "Gemm", &[&flowing, &weights, &bias]);
    }
    add_node(&mut graph, "Softmax", &[&flowing]);
    if let (Some(softmax), Some(layer)) = (graph.node.last_mut(), layers.last()) {
        softmax.output = vec!["probabilities".into()];
        graph.output.push(named_row("probabilities", layer.bias.len()));
    }
    ModelProto {
        ir_version: 7,
        opset_import: vec![OperatorSetIdProto { domain: String::new(), version: OPSET }],
        producer_name: "mockingbird".into(),
        graph: Some(graph),
        ..ModelProto::default()
    }
    .encode_to_vec()
}

impl Layer {
    /// Rounds first, so that [`absorb`](Self::absorb) corrects the bias for the weights that ship.
    fn round_to_int8(&mut self) {
        let scales = self.scales();
        self.weights = (&self.weights / &scales).round() * scales;
    }

    /// Makes the layer take raw features where it took standardized ones.
    fn absorb(&mut self, spread: &[(f32, f32)]) {
        for (mut row, (mean, deviation)) in self.weights.rows_mut().into_iter().zip(spread) {
            for (weight, bias) in row.iter_mut().zip(&mut self.bias) {
                *weight /= deviation;
                *bias -= *weight * mean;
            }
        }
    }

    /// A column with each row's scale.
    fn scales(&self) -> Array2<f32> {
        let largest = self.weights.fold_axis(Axis(1), 1e-20, |&most, x| x.abs().max(most));
        (largest / 127.0).insert_axis(Axis(1))
    }
}

fn add_weights(graph: &mut GraphProto, layer: &Layer, precision: Precision) -> String {
    let shape = layer.weights.shape();
    if precision == Precision::Float {
        return add_floats(graph, shape, &layer.weights);
    }
    let scales = layer.scales();
    let steps = (&layer.weights / &scales).round();
    let bytes = steps.iter().map(|&step| (step as i8).cast_unsigned());
    let weights = add_tensor(graph, DataType::Int8, shape, bytes.collect());
    let scales = add_floats(graph, &shape[..1], &scales);
    let output = add_node(graph, "DequantizeLinear", &[&weights, &scales]);
    if let Some(node) = graph.node.last_mut() {
        node.attribute.push(AttributeProto {
            name: "axis".into(),
            i: 0,
            r#type: AttributeType::Int.into(),
            ..AttributeProto::default()
        });
    }
    output
}

fn add_floats<'a>(
    graph: &mut GraphProto,
    shape: &[usize],
    values: impl IntoIterator<Item = &'a f32>,
) -> String {
    let bytes = values.into_iter().flat_map(|x| x.to_le_bytes());
    add_tensor(graph, DataType::Float, shape, bytes.collect())
}

fn add_tensor(graph: &mut GraphProto, kind: DataType, shape: &[usize], bytes: Vec<u8>) -> String {
    let name = format!("constant{}", graph.initializer.len());
    graph.initializer.push(TensorProto {
        name: name.clone(),
        dims: shape.iter().map(|&length| length as i64).collect(),
        data_type: kind.into(),
        raw_data: bytes,
        ..TensorProto::default()
    });
    name
}

fn add_node(graph: &mut GraphProto, operator: &str, inputs: &[&str]) -> String {
    let output = format!("value{}", graph.node.len());
    graph.node.push(NodeProto {
        name: format!("{operator}{}", graph.node.len()),
        op_type: operator.into(),
        input: inputs.iter().map(|&name| name.into()).collect(),
        output: vec![output.clone()],
        ..NodeProto::default()
    });
    output
}

fn named_row(name: &str, length: usize) -> ValueInfoProto {
    ValueInfoProto {
        name: name.into(),
        r#type: Some(row_of_floats(length)),
        ..ValueInfoProto::default()
    }
}
