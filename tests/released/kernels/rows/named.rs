//! The kernels with their arguments given by name, as manifests and Python give them.

use ferrocute::Argument;
use ferrocute::prelude::*;

use super::{Gradients, Labels, Launch, Losses, float};

/// A kernel that can be called by name.
#[derive(Debug)]
pub struct Named {
    /// That of its function.
    pub name: &'static str,
    parameters: &'static str,
    launch: fn(&Arguments<'_>, Launch),
}

/// All of them.
pub const NAMED: &[Named] = &[
    Named {
        name: "rms_norm",
        parameters: "x weight eps out rstd",
        launch: |it, launch| {
            let (x, out) = (it.tensor("x"), it.tensor("out"));
            super::rms_norm(x, it.optional("weight"), it.eps(), out, it.optional("rstd"), launch);
        },
    },
    Named {
        name: "rms_norm_backward",
        parameters: "dy x weight rstd dx dweight workspace",
        launch: |it, launch| {
            let [dy, x, rstd, dx] = ["dy", "x", "rstd", "dx"].map(|name| it.tensor(name));
            super::rms_norm_backward(
                dy,
                x,
                it.optional("weight"),
                rstd,
                dx,
                it.gradients(),
                launch,
            );
        },
    },
    Named {
        name: "layer_norm",
        parameters: "x weight bias eps out mean rstd",
        launch: |it, launch| {
            let [affine, kept] = [["weight", "bias"], ["mean", "rstd"]]
                .map(|pair| pair.map(|name| it.optional(name)));
            super::layer_norm(it.tensor("x"), affine, it.eps(), it.tensor("out"), kept, launch);
        },
    },
    Named {
        name: "layer_norm_backward",
        parameters: "dy x weight mean rstd dx dweight dbias workspace",
        launch: |it, launch| {
            let [dy, x, dx] = ["dy", "x", "dx"].map(|name| it.tensor(name));
            let (weight, kept) =
                (it.optional("weight"), ["mean", "rstd"].map(|name| it.tensor(name)));
            super::layer_norm_backward(dy, x, weight, kept, dx, it.gradients(), launch);
        },
    },
    Named {
        name: "softmax",
        parameters: "x out",
        launch: |it, launch| super::softmax(it.tensor("x"), it.tensor("out"), launch),
    },
    Named {
        name: "softmax_backward",
        parameters: "dy y dx",
        launch: |it, launch| {
            super::softmax_backward(it.tensor("dy"), it.tensor("y"), it.tensor("dx"), launch);
        },
    },
    Named {
        name: "cross_entropy",
        parameters: "x labels weight ignore_index label_smoothing losses max log_sum total divisor",
        launch: |it, launch| {
            let kept = it.optional("max").or(it.optional("log_sum")).map(|_| it.kept());
            let [total, divisor] = ["total", "divisor"].map(|name| it.optional(name));
            let out = Losses { losses: it.tensor("losses"), kept, total, divisor };
            super::cross_entropy(it.tensor("x"), it.labels(), out, launch);
        },
    },
    Named {
        name: "cross_entropy_backward",
        parameters: "dy x labels weight ignore_index label_smoothing max log_sum divisor dx",
        launch: |it, launch| {
            let ([dy, x, dx], divisor) =
                (["dy", "x", "dx"].map(|name| it.tensor(name)), it.optional("divisor"));
            super::cross_entropy_backward(dy, x, it.labels(), it.kept(), divisor, dx, launch);
        },
    },
];

impl Named {
    /// The kernel of this name.
    pub fn find(name: &str) -> Option<&'static Named> {
        NAMED.iter().find(|it| it.name == name)
    }

    /// The names that its arguments can have.
    pub fn parameters(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.parameters.split(' ')
    }

    /// Launches it. An optional argument can be left out, or be [`Argument::None`].
    pub fn launch(&self, arguments: &[(&str, Argument)], launch: Launch) {
        for (name, _) in arguments {
            ensure!(self.parameters().any(|it| it == *name), Type,
                "`{}` has no argument `{name}`", self.name;
                "it has {}", self.parameters.replace(' ', ", "));
        }
        (self.launch)(&Arguments(arguments), launch);
    }
}

struct Arguments<'a>(&'a [(&'a str, Argument)]);

impl Arguments<'_> {
    fn get(&self, name: &str) -> Option<&Argument> {
        let found = self.0.iter().find(|it| it.0 == name);
        found.map(|it| &it.1).filter(|it| !matches!(it, Argument::None))
    }

    fn optional(&self, name: &str) -> Option<Tensor> {
        self.get(name).map(|argument| match *argument {
            Argument::Tensor(tensor) => tensor,
            _ => refuse!(Type, "`{name}` must be a tensor"),
        })
    }

    fn tensor(&self, name: &str) -> Tensor {
        self.optional(name).unwrap_or_else(|| refuse!(Type, "the tensor `{name}` is missing"))
    }

    fn number(&self, name: &str) -> Option<Scalar> {
        self.get(name).map(|argument| match *argument {
            Argument::Scalar(scalar) => scalar,
            Argument::Int(int) => int.to_scalar(),
            _ => refuse!(Type, "`{name}` must be a number"),
        })
    }

    fn eps(&self) -> Scalar {
        float(self.number("eps").unwrap_or_else(|| refuse!(Type, "the number `eps` is missing")))
    }

    fn gradients(&self) -> Gradients {
        let [dweight, dbias, workspace] =
            ["dweight", "dbias", "workspace"].map(|it| self.optional(it));
        Gradients { dweight, dbias, workspace }
    }

    fn labels(&self) -> Labels {
        Labels {
            labels: self.tensor("labels"),
            weight: self.optional("weight"),
            ignore_index: self.number("ignore_index").map_or((-100).into(), Scalar::to_int),
            smoothing: self.number("label_smoothing"),
        }
    }

    fn kept(&self) -> [Tensor; 2] {
        ["max", "log_sum"].map(|name| self.tensor(name))
    }
}
