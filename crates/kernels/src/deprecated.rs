//! Released names that have been replaced.

#![allow(deprecated)]

use ferrocute::Argument;

use crate::operation::{Constant, Operation, Value};
use crate::rows::{Home, Launch};

#[deprecated(note = "use `operation::Operation`")]
#[doc(hidden)]
#[derive(Debug)]
pub struct Named {
    pub name: &'static str,
}

#[deprecated(note = "use `operation::ALL`")]
#[doc(hidden)]
pub const NAMED: &[Named] = &[
    Named { name: "rms_norm" },
    Named { name: "rms_norm_backward" },
    Named { name: "layer_norm" },
    Named { name: "layer_norm_backward" },
    Named { name: "softmax" },
    Named { name: "softmax_backward" },
    Named { name: "cross_entropy" },
    Named { name: "cross_entropy_backward" },
];

impl Named {
    fn operation(&self) -> &'static Operation {
        Operation::find(self.name).expect("each row kernel is an operation")
    }

    pub fn find(name: &str) -> Option<&'static Named> {
        NAMED.iter().find(|it| it.name == name)
    }

    pub fn parameters(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.operation().kernel_parameters().filter(|it| !it.kind.is_constant()).map(|it| it.name)
    }

    pub fn launch(&self, arguments: &[(&str, Argument)], launch: Launch) {
        use Constant::{Bool, Integer, List, Text};
        let plan = launch.plan.map(|plan| {
            let home = match plan.home {
                Home::Registers => "registers",
                Home::Shared => "shared",
                Home::Global => "global",
            };
            let rest =
                [plan.blocks, plan.teams, plan.resident, plan.stages, plan.min_blocks.into()];
            let first = [Integer(plan.threads), Integer(plan.steps), Text(home.into())];
            List([&first[..], &rest.map(Integer), &[Bool(plan.holds_vectors)]].concat())
        });
        let constants = [("longest", launch.longest.map(Integer)), ("plan", plan)];
        let constants =
            constants.into_iter().filter_map(|(name, it)| Some((name, Value::Constant(it?))));
        let traced = arguments.iter().map(|(name, it)| (*name, Value::Traced(it.clone())));
        self.operation().launch(&Vec::from_iter(traced.chain(constants)), launch.stream);
    }
}
