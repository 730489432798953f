//! Running the traced command without the tracer's privileges.

use std::ffi::CString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use model::{Error, Result};
use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist, setgid, setgroups, setuid};

pub struct Account {
    user: User,
    groups: Vec<Gid>,
}

impl Account {
    /// By name, or else by number.
    pub fn find(name: &str) -> Result<Self> {
        let by_number = || User::from_uid(Uid::from_raw(name.parse().ok()?)).ok()?;
        let user = User::from_name(name).ok().flatten().or_else(by_number);
        let user = user.ok_or_else(|| {
            Error::Usage(format!(
                "--user: there is no user `{name}`; `getent passwd` lists them"
            ))
        })?;
        if !geteuid().is_root() && geteuid() != user.uid {
            return Err(Error::Unsupported(
                "--user needs root: run it with sudo, or leave --user out".into(),
            ));
        }
        let groups = CString::new(user.name.as_str())
            .ok()
            .and_then(|name| getgrouplist(&name, user.gid).ok())
            .unwrap_or_else(|| vec![user.gid]);
        Ok(Self { user, groups })
    }

    pub fn assume_in(&self, command: &mut Command) {
        let User { name, dir, .. } = &self.user;
        command
            .env("HOME", dir)
            .env("USER", name)
            .env("LOGNAME", name);
        if !geteuid().is_root() {
            return;
        }
        let (uid, gid, groups) = (self.user.uid, self.user.gid, self.groups.clone());
        let become_user = move || {
            setgroups(&groups)?;
            setgid(gid)?;
            Ok(setuid(uid)?)
        };
        // SAFETY: between fork and exec it makes three syscalls, and neither allocates nor locks.
        unsafe { command.pre_exec(become_user) };
    }
}

/// The tracer keeps its capabilities, and programs that it starts do not get them.
pub fn keep_capabilities_from_children() {
    // It fails only on kernels that have no ambient capabilities to clear.
    let _ = rustix::thread::clear_ambient_capability_set();
}
