//! Disks and their limits, from sysfs.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use model::{Device, Disk, Granularity, Partition, text};

use crate::nvme;

fn attribute(folder: &Path, name: &str) -> Option<String> {
    Some(
        text::decode(&fs::read(folder.join(name)).ok()?)
            .trim()
            .to_owned(),
    )
}

fn number(folder: &Path, name: &str) -> Option<u32> {
    attribute(folder, name)?.parse().ok()
}

fn device_of(folder: &Path) -> Option<Device> {
    Device::parse(&attribute(folder, "dev")?)
}

/// sysfs writes the slash of a name such as `cciss/c0d0` as `!`.
fn name_of(folder: &Path) -> String {
    text::decode(folder.file_name().unwrap_or_default().as_encoded_bytes()).replace('!', "/")
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

fn granularity(folder: &Path, name: &str, ask_drive: bool) -> Option<Granularity> {
    let logical_block = number(folder, "queue/logical_block_size")?;
    let reported = (ask_drive && name.starts_with("nvme"))
        .then(|| nvme::preferred_writes(name, logical_block));
    reported.flatten().or_else(|| {
        let (physical, minimum) = (
            number(folder, "queue/physical_block_size")?,
            number(folder, "queue/minimum_io_size")?,
        );
        let source = if minimum > physical {
            "sysfs minimum_io_size"
        } else {
            "sysfs physical_block_size"
        };
        let size = physical.max(minimum);
        (size > 0).then(|| Granularity {
            size,
            alignment: size,
            source: source.into(),
        })
    })
}

fn describe(folder: &Path, ask_drive: bool) -> Option<Disk> {
    let name = name_of(folder);
    let partition = |folder: PathBuf| {
        number(&folder, "partition")?;
        Some(Partition {
            name: name_of(&folder),
            device: device_of(&folder)?,
        })
    };
    let own_name = folder.file_name()?.as_encoded_bytes();
    let may_be_partition = |child: &PathBuf| {
        child
            .file_name()
            .is_some_and(|child| child.as_encoded_bytes().starts_with(own_name))
    };
    let schedulers = attribute(folder, "queue/scheduler");
    Some(Disk {
        device: device_of(folder)?,
        alias: attribute(folder, "dm/name"),
        partitions: children(folder)
            .into_iter()
            .filter(may_be_partition)
            .filter_map(partition)
            .collect(),
        lower: children(&folder.join("slaves"))
            .iter()
            .filter_map(|lower| device_of(lower))
            .collect(),
        bio_based: !folder.join("mq").exists(),
        logical_block: number(folder, "queue/logical_block_size"),
        physical_block: number(folder, "queue/physical_block_size"),
        max_request_bytes: number(folder, "queue/max_sectors_kb")
            .map(|kib| kib.saturating_mul(1024)),
        scheduler: schedulers.map(|all| all.split(['[', ']']).nth(1).unwrap_or(&all).to_owned()),
        granularity: granularity(folder, &name, ask_drive),
        name,
    })
}

/// `ask_drive` sends each NVMe drive an Identify command, which changes nothing on it.
pub fn all(ask_drive: bool) -> Vec<Rc<Disk>> {
    children(Path::new("/sys/block"))
        .iter()
        .filter_map(|folder| describe(folder, ask_drive))
        .map(Rc::new)
        .collect()
}

/// A disk that appeared after the start. One that has gone again is known by its number.
pub fn by_number(device: Device) -> Disk {
    let folder = fs::canonicalize(format!("/sys/dev/block/{device}")).ok();
    folder
        .and_then(|folder| describe(&folder, false))
        .unwrap_or_else(|| Disk {
            name: device.to_string(),
            device,
            ..Disk::default()
        })
}
