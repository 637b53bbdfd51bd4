//! Looks at the requests behind the next one, to run a pipeline more cheaply than one by one.

use keyspace::SliceSet;
use resp::{Args, Requests};

use super::Executor;

impl Executor {
    pub(super) fn slices_for_pipeline(&self, requests: &Requests) -> SliceSet {
        let (mut slices, mut args, all) = (SliceSet::EMPTY, Args::new(), self.unobstructed());
        for ahead in 1..32 {
            if slices == all || !requests.peek(ahead, &mut args) {
                break;
            }
            if let Ok((_, row)) = self.shard.engine().catalog().find(&args) {
                slices |= self.slices_for(&row.spec, &args) & all;
            }
        }
        slices
    }
}
