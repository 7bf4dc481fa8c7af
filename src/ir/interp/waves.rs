//! Which threads of a block share a wave.

use rustc_hash::FxHashMap;

use crate::{Error, Result};

/// How the interpreter deals a block's threads out to waves. A device may do it in any of these ways, and in others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaveOrder {
    /// With x changing fastest, as most devices do.
    #[default]
    Rows,
    /// With y changing fastest.
    Columns,
    /// As `Rows`, but only the even lanes get threads.
    EvenLanes,
}

/// A lane of a wave.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Seat {
    wave: usize,
    lane: usize,
}

/// Threads are known here by their rank in the block.
#[derive(Default)]
pub struct Waves {
    seats: Vec<Seat>,
    occupants: FxHashMap<Seat, usize>,
}

impl Waves {
    pub fn new(threads: [u32; 3], size: u32, order: WaveOrder) -> Result<Waves> {
        if !size.is_power_of_two() || !(4..=128).contains(&size) {
            return Err(Error::new(format!("a wave cannot have {size} lanes")).with_help("use 4, 8, 16, 32, 64 or 128"));
        }
        let [width, height, depth] = threads.map(|count| count as usize);
        let size = size as usize;
        let mut waves = Waves::default();
        for rank in 0..width * height * depth {
            let (x, y, z) = (rank % width, rank / width % height, rank / (width * height));
            let position = match order {
                WaveOrder::Rows => rank,
                WaveOrder::Columns => (z * width + x) * height + y,
                WaveOrder::EvenLanes => rank * 2,
            };
            let seat = Seat { wave: position / size, lane: position % size };
            waves.seats.push(seat);
            waves.occupants.insert(seat, rank);
        }
        Ok(waves)
    }

    pub fn lane_of(&self, thread: usize) -> usize {
        self.seats[thread].lane
    }

    /// The thread in one lane of the wave that `thread` is in.
    pub fn thread_in_lane(&self, thread: usize, lane: usize) -> Option<usize> {
        self.occupants.get(&Seat { wave: self.seats[thread].wave, lane }).copied()
    }

    pub fn threads_below(&self, thread: usize) -> usize {
        (0..self.lane_of(thread)).filter_map(|lane| self.thread_in_lane(thread, lane)).count()
    }
}
