//! Ties each request to its bios and each bio to its call, and accounts for a call's time.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Bio, BlockOp, Call, CallFlags, CallOp, Origin, Request};

mod fetched;
mod open;
mod split;

use fetched::Fetched;
pub use fetched::{Ranges, remove_range};
pub use open::{OpenBios, Share, Shares};
pub use split::Split;
use split::Waits;

/// How many completed requests are kept, for calls that waited for I/O that they did not cause.
const MAX_RECENT: usize = 1 << 14;
const MAX_OPEN_CALLS: usize = 1 << 17;
/// An account lists so many requests. Its times cover them all.
const MAX_LISTED: usize = 1 << 12;

/// A request, with the bios that it carried.
#[derive(Debug, PartialEq)]
pub struct Served {
    pub request: Request,
    pub shares: Shares,
}

/// What is known of a call once it has ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    /// `None` if its latency is unknown, or is carried by the other half of a copy.
    pub split: Option<Split>,
    /// Of the bytes that it read, those not read before since they came from a disk.
    pub from_disk: Option<u64>,
    /// The requests that completed while it waited, and that it needed, whoever caused them.
    pub waited_for: SmallVec<[Rc<Served>; 1]>,
}

impl Account {
    pub fn bios_waited_for(&self) -> Vec<u64> {
        let mut ids: Vec<u64> = self
            .waited_for
            .iter()
            .flat_map(|served| &served.shares)
            .map(|share| share.bio.id)
            .collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}

/// The I/O of a call that has yet to end.
#[derive(Default)]
struct Caused {
    since_ns: u64,
    listed: SmallVec<[Rc<Served>; 1]>,
    /// The times of the requests that did not fit the list.
    unlisted: Option<Box<Waits>>,
}

#[derive(Default)]
pub struct Linker {
    bios: OpenBios,
    calls: FxHashMap<u64, Caused>,
    recent: VecDeque<Rc<Served>>,
    fetched: Fetched,
    second_half: Option<Caused>,
}

impl Linker {
    /// Links from a request to a bio that never arrived.
    pub fn unlinked(&self) -> u64 {
        self.bios.unlinked
    }

    pub fn bio(&mut self, bio: Bio) -> Rc<Bio> {
        if let Some(call) = bio.blame.call {
            if self.calls.len() >= MAX_OPEN_CALLS {
                self.forget_older_calls();
            }
            self.calls.entry(call).or_insert_with(|| Caused {
                since_ns: bio.queued_ns,
                ..Caused::default()
            });
        }
        self.fetched.note(&bio);
        let bio = Rc::new(bio);
        self.bios.open(bio.clone());
        bio
    }

    /// These are calls whose own record was dropped or filtered out.
    fn forget_older_calls(&mut self) {
        let mut times: Vec<u64> = self.calls.values().map(|caused| caused.since_ns).collect();
        let median = *times.select_nth_unstable(MAX_OPEN_CALLS / 2).1;
        self.calls.retain(|_, caused| caused.since_ns > median);
    }

    /// `on_done` is told of each bio that needs no more requests.
    pub fn request(&mut self, request: Request, on_done: impl FnMut(&Bio)) -> Rc<Served> {
        let shares = self.bios.settle(&request, on_done);
        let served = Rc::new(Served { request, shares });
        for call in served
            .shares
            .iter()
            .filter_map(|share| share.bio.blame.call)
        {
            match self.calls.get_mut(&call) {
                Some(caused)
                    if caused
                        .listed
                        .last()
                        .is_some_and(|last| Rc::ptr_eq(last, &served)) => {}
                Some(caused) if caused.listed.len() < MAX_LISTED => {
                    caused.listed.push(served.clone())
                }
                Some(caused) => caused.unlisted.get_or_insert_default().add(&served),
                None => {}
            }
        }
        if served.request.blame.origin != Some(Origin::Direct) {
            if self.recent.len() == MAX_RECENT {
                self.recent.pop_front();
            }
            self.recent.push_back(served.clone());
        }
        served
    }

    pub fn call(&mut self, call: &Call) -> Account {
        let caused = self.calls.remove(&call.id);
        let mut account = Account {
            from_disk: self.fetched.take(call, caused.is_some()),
            ..Account::default()
        };
        let mut caused = caused.unwrap_or_default();
        if call.flags.contains(CallFlags::SECOND_HALF) {
            self.second_half = Some(caused);
            return account;
        }
        if call.flags.contains(CallFlags::FIRST_HALF) {
            caused.listed.extend(
                self.second_half
                    .take()
                    .into_iter()
                    .flat_map(|half| half.listed),
            );
        }
        let (Some(latency_ns), Some(off_cpu_ns)) = (call.latency_ns, call.off_cpu_ns) else {
            return account;
        };
        let end_ns = call.start_ns.saturating_add(latency_ns);
        let away = call.start_ns.saturating_add(call.until_sleep_ns)
            ..end_ns.saturating_sub(call.after_wake_ns);
        let mut waits = caused.unlisted.map(|waits| *waits).unwrap_or_default();
        if off_cpu_ns > 0 {
            account.waited_for = caused.listed;
            if !call.flags.contains(CallFlags::DIRECT) || call.flags.contains(CallFlags::SYNCS) {
                let meanwhile = self
                    .recent
                    .iter()
                    .rev()
                    .take_while(|served| served.request.completed_ns > away.start);
                let others = meanwhile.filter(|served| {
                    served
                        .shares
                        .iter()
                        .all(|share| share.bio.blame.call != Some(call.id))
                });
                account.waited_for.extend(
                    others
                        .filter(|served| served.shares.iter().any(|share| needs(call, &share.bio)))
                        .cloned(),
                );
            }
            account
                .waited_for
                .iter()
                .for_each(|served| waits.add(served));
        }
        account.split = Some(waits.split(latency_ns, off_cpu_ns, call.throttled_ns, away));
        account
    }
}

/// Whether a call cannot end before this bio, which something else caused, has.
fn needs(call: &Call, bio: &Bio) -> bool {
    let file = call.file.as_deref();
    let inode = file.and_then(|file| file.inode);
    let same_file = inode.is_some() && bio.blame.file.as_ref().and_then(|file| file.inode) == inode;
    if !call.flags.contains(CallFlags::SYNCS) {
        let (Some(start), Some(length), Some(from)) =
            (call.offset, call.bytes.or(call.length), bio.blame.offset)
        else {
            return false;
        };
        return same_file
            && from < start.saturating_add(length)
            && start < from.saturating_add(bio.extent.bytes);
    }
    let same_device =
        call.op == CallOp::Sync || file.and_then(|file| file.device) == Some(bio.extent.partition);
    let commits = bio.blame.origin == Some(Origin::Journal) || bio.extent.op == BlockOp::Flush;
    let everything = matches!(call.op, CallOp::Sync | CallOp::Syncfs)
        && bio.blame.origin == Some(Origin::Writeback);
    bio.extent.op != BlockOp::Read && (same_file || (same_device && (commits || everything)))
}
