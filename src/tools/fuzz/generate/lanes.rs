//! Arrays that belong to a row of lanes. Lock step orders their accesses, so those may come under any control flow.

use sylvite_ir::interp::WaveOrder;
use sylvite_ir::{Axis, Expr, Memory, MemoryId, Op, Place, Scalar, Size, Space, WaveOp};

use super::Generator;

/// Each lane has `run` elements side by side, in each of `cycles` rounds of `period` lanes.
#[derive(Clone, Copy)]
pub struct LaneArray {
    id: MemoryId,
    element: Scalar,
    run: u32,
    period: u32,
    cycles: u32,
    /// Whether the lanes own the elements from right to left.
    is_mirrored: bool,
    /// Whether lanes also store outside their own elements.
    has_stray_stores: bool,
}

impl<'b> Generator<'b> {
    /// Gives some kernels such an array, with every lane's elements filled.
    pub fn declare_lane_array(&mut self) {
        let (builder, dice) = (self.b, self.dice);
        let lane_count = self.inputs.threads[0];
        // Shared memory might not hold a copy for as many rows as a launch can ask for.
        let has_fixed_rows = builder.kernel().grid.threads[1..].iter().all(|axis| axis.fixed().is_some());
        if lane_count == 1 || !has_fixed_rows || self.budget == 0 || !dice.one_in(6) {
            return;
        }
        self.inputs.wave_size = dice.pick(&[4, 4, 8, 32]);
        self.inputs.wave_order =
            dice.pick(&[WaveOrder::Rows, WaveOrder::Rows, WaveOrder::Columns, WaveOrder::EvenLanes]);

        let (element, run, cycles) = (self.scalar(), dice.pick(&[1, 1, 2]), dice.pick(&[1, 2, 3]));
        let period = dice.pick(&[lane_count, lane_count, 4]);
        let id = builder.add_memory(Memory::new("row", Space::Lanes, element, Size::Fixed(run * period * cycles)));
        let (is_mirrored, has_stray_stores) = (dice.one_in(5), dice.one_in(4));
        let array = LaneArray { id, element, run, period, cycles, is_mirrored, has_stray_stores };
        let lane = builder.thread_id(Axis::X);
        for cycle in 0..cycles {
            for position in 0..run {
                let value = self.apply(Op::Cast, element.into(), vec![self.rank.value * 5 + (cycle * run + position)]);
                builder.store(element_of(array, lane, lane.like(cycle), lane.like(position)), value);
            }
        }
        self.lane_array = Some(array);
    }

    /// A load or a store, if the kernel has such an array.
    pub fn lane_access(&mut self) {
        let Some(array) = self.lane_array else { return };
        let (builder, dice) = (self.b, self.dice);
        let lane_count = self.inputs.threads[0];
        let own_lane = builder.thread_id(Axis::X);
        let next_lane = (own_lane + 1) % lane_count;
        let (cycle, position) = (self.below(array.cycles, 1), self.below(array.run, 1));
        if self.converged && self.setup.shader_model >= 60 && dice.one_in(8) {
            // Only a thread's own lane is the same in every order of the waves.
            let own_wave_lane = builder.wave(WaveOp::Lane, &[]);
            self.pool.push(builder.wave(WaveOp::Read, &[self.value(Scalar::U32, 1), own_wave_lane]));
        }
        if dice.one_in(3) {
            // No two lanes may store to one element at one statement.
            let lane = if array.has_stray_stores && dice.one_in(2) { next_lane } else { own_lane };
            builder.store(element_of(array, lane, cycle, position), self.value(array.element, dice.below(3)));
            return;
        }
        let lane = match dice.below(4) {
            0 => own_lane,
            1 => next_lane,
            _ => self.below(lane_count, 1),
        };
        self.pool.push(builder.load(element_of(array, lane, cycle, position), array.element));
    }
}

fn element_of<'b>(array: LaneArray, lane: Expr<'b>, cycle: Expr<'b>, position: Expr<'b>) -> Place {
    let lane = if array.is_mirrored { lane.like(array.period - 1) - lane } else { lane };
    Place::new(array.id, (cycle * array.period + lane) * array.run + position)
}
