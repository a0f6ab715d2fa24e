//! A network of the size that the paper's authors used, with random weights, run by tract.

use std::sync::Arc;

use mockingbird_schema::DETECTOR_BURSTS;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{
    AttributeProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto, TypeProto,
    ValueInfoProto, type_proto,
};
use tract_onnx::prelude::*;

const FILTERS: [usize; 4] = [32, 64, 128, 128];
const KERNEL: usize = 8;
const POOL_STRIDE: usize = 4;
const DENSE: usize = 512;

pub(crate) struct Network(Arc<TypedRunnableModel>);

impl Network {
    pub(crate) fn new(classes: usize) -> TractResult<Self> {
        let mut chain = Chain { graph: GraphProto::default(), rng: StdRng::seed_from_u64(0) };
        let (mut channels, mut length) = (1, DETECTOR_BURSTS);
        for filters in FILTERS {
            for _ in 0..2 {
                chain.add(
                    "Conv",
                    &[&[filters, channels, KERNEL], &[filters]],
                    &[("pads", &[3, 4])],
                );
                chain.add("Relu", &[], &[]);
                channels = filters;
            }
            let pooled = length.div_ceil(POOL_STRIDE);
            let padding = (pooled - 1) * POOL_STRIDE + KERNEL - length;
            let pads = [padding / 2, padding.div_ceil(2)];
            chain.add(
                "MaxPool",
                &[],
                &[("kernel_shape", &[KERNEL]), ("strides", &[POOL_STRIDE]), ("pads", &pads)],
            );
            length = pooled;
        }
        chain.add("Flatten", &[], &[]);
        for (inputs, outputs, activation) in [
            (channels * length, DENSE, "Relu"),
            (DENSE, DENSE, "Relu"),
            (DENSE, classes, "Softmax"),
        ] {
            chain.add("Gemm", &[&[inputs, outputs], &[outputs]], &[]);
            chain.add(activation, &[], &[]);
        }

        let mut graph = chain.graph;
        let floats = type_proto::Value::TensorType(type_proto::Tensor {
            elem_type: DataType::Float.into(),
            shape: None,
        });
        let value = |index: usize| ValueInfoProto {
            name: format!("value{index}"),
            r#type: Some(TypeProto { value: Some(floats.clone()), ..TypeProto::default() }),
            ..ValueInfoProto::default()
        };
        (graph.input, graph.output) = (vec![value(0)], vec![value(graph.node.len())]);
        let opset_import = vec![OperatorSetIdProto { domain: String::new(), version: 13 }];
        let model = ModelProto { graph: Some(graph), opset_import, ..ModelProto::default() };
        let model = tract_onnx::onnx()
            .model_for_proto_model(&model)?
            .with_input_fact(0, f32::fact([1, 1, DETECTOR_BURSTS]).into())?;
        Ok(Self(model.into_optimized()?.into_runnable()?))
    }

    pub(crate) fn run(&self, sizes: &[f32]) -> TractResult<()> {
        let input: [f32; DETECTOR_BURSTS] =
            std::array::from_fn(|at| sizes.get(at).copied().unwrap_or(0.0));
        std::hint::black_box(
            self.0.run(tvec![Tensor::from_shape(&[1, 1, DETECTOR_BURSTS], &input)?.into()])?,
        );
        Ok(())
    }
}

struct Chain {
    graph: GraphProto,
    rng: StdRng,
}

impl Chain {
    fn add(&mut self, operator: &str, weights: &[&[usize]], attributes: &[(&str, &[usize])]) {
        let integers = |numbers: &[usize]| numbers.iter().map(|&number| number as i64).collect();
        let index = self.graph.node.len();
        let mut input = vec![format!("value{index}")];
        for shape in weights {
            let name = format!("weights{}", self.graph.initializer.len());
            let float_data =
                (0..shape.iter().product()).map(|_| self.rng.random_range(-0.05..0.05)).collect();
            let data_type = DataType::Float.into();
            self.graph.initializer.push(TensorProto {
                name: name.clone(),
                dims: integers(shape),
                data_type,
                float_data,
                ..TensorProto::default()
            });
            input.push(name);
        }
        let attribute = |&(name, numbers): &(&str, &[usize])| AttributeProto {
            name: name.into(),
            r#type: AttributeType::Ints.into(),
            ints: integers(numbers),
            ..AttributeProto::default()
        };
        self.graph.node.push(NodeProto {
            name: format!("{operator}{index}"),
            op_type: operator.into(),
            input,
            output: vec![format!("value{}", index + 1)],
            attribute: attributes.iter().map(attribute).collect(),
            ..NodeProto::default()
        });
    }
}
