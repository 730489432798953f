//! The tools for the page, dentry and inode caches.

pub mod bufgrow;
pub mod cachestat;
pub mod dcsnoop;
pub mod dcstat;
pub mod icstat;
pub mod pages;
pub mod readahead;
mod unread;
pub mod writeback;
