//! Writes a trained network as an ONNX file.

use prost::Message;

use crate::FEATURES;
use crate::graph::OPSET;
use crate::proto::{
    Attribute, Dimension, FLOAT, Graph, INT8, Model, Node, OperatorSet, Shape, Tensor, TensorType,
    Type, ValueInfo,
};

/// The value of `AttributeProto.AttributeType` for an integer.
const INTEGER: i32 = 2;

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
    pub(crate) rows: Vec<Vec<f32>>,
    pub(crate) bias: Vec<f32>,
}

pub(crate) fn export(layers: &[Layer], spread: &[(f32, f32)], precision: Precision) -> Vec<u8> {
    let mut graph = Graph { name: "detector".into(), ..Graph::default() };
    let mut flowing = "features".to_owned();
    graph.input.push(row_of_floats(&flowing, FEATURES));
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
        graph.output.push(row_of_floats("probabilities", layer.bias.len()));
    }
    Model {
        ir_version: 7,
        opset_import: vec![OperatorSet { domain: String::new(), version: OPSET }],
        producer_name: "mockingbird".into(),
        graph: Some(graph),
        ..Model::default()
    }
    .encode_to_vec()
}

impl Layer {
    /// Rounds first, so that [`absorb`](Self::absorb) corrects the bias for the weights that ship.
    fn round_to_int8(&mut self) {
        for row in &mut self.rows {
            let scale = scale(row);
            row.iter_mut().for_each(|weight| *weight = (*weight / scale).round() * scale);
        }
    }

    /// Makes the layer take raw features where it took standardized ones.
    fn absorb(&mut self, spread: &[(f32, f32)]) {
        for (row, (mean, deviation)) in self.rows.iter_mut().zip(spread) {
            for (weight, bias) in row.iter_mut().zip(&mut self.bias) {
                *weight /= deviation;
                *bias -= *weight * mean;
            }
        }
    }
}

fn scale(row: &[f32]) -> f32 {
    row.iter().fold(1e-20, |largest: f32, weight| largest.max(weight.abs())) / 127.0
}

fn add_weights(graph: &mut Graph, layer: &Layer, precision: Precision) -> String {
    let shape = [layer.rows.len(), layer.bias.len()];
    if precision == Precision::Float {
        return add_floats(graph, &shape, &layer.rows.concat());
    }
    let scales: Vec<_> = layer.rows.iter().map(|row| scale(row)).collect();
    let bytes = layer.rows.iter().zip(&scales).flat_map(|(row, scale)| {
        row.iter().map(move |weight| ((weight / scale).round() as i8).cast_unsigned())
    });
    let weights = add_tensor(graph, INT8, &shape, bytes.collect());
    let scales = add_floats(graph, &shape[..1], &scales);
    let output = add_node(graph, "DequantizeLinear", &[&weights, &scales]);
    if let Some(node) = graph.node.last_mut() {
        node.attribute.push(Attribute { name: "axis".into(), i: 0, r#type: INTEGER });
    }
    output
}

fn add_floats(graph: &mut Graph, shape: &[usize], values: &[f32]) -> String {
    add_tensor(graph, FLOAT, shape, values.iter().flat_map(|x| x.to_le_bytes()).collect())
}

fn add_tensor(graph: &mut Graph, data_type: i32, shape: &[usize], bytes: Vec<u8>) -> String {
    let name = format!("constant{}", graph.initializer.len());
    graph.initializer.push(Tensor {
        name: name.clone(),
        dims: shape.iter().map(|&length| length as i64).collect(),
        data_type,
        raw_data: bytes,
        ..Tensor::default()
    });
    name
}

fn add_node(graph: &mut Graph, operator: &str, inputs: &[&str]) -> String {
    let output = format!("value{}", graph.node.len());
    graph.node.push(Node {
        name: format!("{operator}{}", graph.node.len()),
        op_type: operator.into(),
        input: inputs.iter().map(|&name| name.into()).collect(),
        output: vec![output.clone()],
        ..Node::default()
    });
    output
}

fn row_of_floats(name: &str, length: usize) -> ValueInfo {
    let dim = [1, length as i64].map(|dim_value| Dimension { dim_value }).into();
    let tensor_type = Some(TensorType { elem_type: FLOAT, shape: Some(Shape { dim }) });
    ValueInfo { name: name.into(), r#type: Some(Type { tensor_type }) }
}
