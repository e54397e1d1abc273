//! A priority queue for keys that never fall below the last one taken.
//!
//! Ahuja, Mehlhorn, Orlin and Tarjan (1990), "Faster algorithms for the shortest path problem", J. ACM 37.

pub struct RadixHeap {
    least: u64,
    /// Keys and items, by the highest bit in which the key differs from `least`.
    buckets: [Vec<(u64, u32)>; 64],
    /// A bit for each bucket that holds an item.
    occupied: u64,
}

impl RadixHeap {
    pub fn new() -> Self {
        Self { least: 0, buckets: [const { Vec::new() }; _], occupied: 0 }
    }

    pub fn clear(&mut self) {
        while self.occupied != 0 {
            self.buckets[self.occupied.trailing_zeros() as usize].clear();
            self.occupied &= self.occupied - 1;
        }
        self.least = 0;
    }

    /// `key` exceeds zero and all that were taken.
    pub fn push(&mut self, key: u64, item: u32) {
        let bucket = (key ^ self.least).ilog2();
        self.buckets[bucket as usize].push((key, item));
        self.occupied |= 1 << bucket;
    }

    /// Takes all the items with the least key, and returns that.
    pub fn take_least(&mut self, mut take: impl FnMut(u64, u32)) -> Option<u64> {
        let bucket = self.occupied.trailing_zeros() as usize;
        let mut entries = std::mem::take(self.buckets.get_mut(bucket)?);
        self.occupied ^= 1 << bucket;
        self.least = entries.iter().map(|entry| entry.0).min()?;
        for (key, item) in entries.drain(..) {
            if key == self.least { take(key, item) } else { self.push(key, item) }
        }
        self.buckets[bucket] = entries;
        Some(self.least)
    }
}
