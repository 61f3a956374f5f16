//! Giving a file new content, and changing nothing else about it.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};

use cap_fs_ext::MetadataExt;
use cap_std::fs::{Dir, OpenOptions};
use scopeguard::ScopeGuard;

/// Only there is an ACL an extended attribute, which can be carried over to a new file.
const NEW_FILES_TAKE_ALL: bool = cfg!(target_os = "linux");

pub(super) fn existing(folder: &Dir, name: &OsStr, content: &[u8]) -> io::Result<()> {
    let old = folder.open(name)?;
    let has_one_name = old.metadata()?.nlink() <= 1;
    if NEW_FILES_TAKE_ALL || !has_one_name {
        match replace(folder, name, content, Some(old.into_std())) {
            Err(error) if has_one_name && bars_only_a_new_file(&error) => {}
            result => return result,
        }
    }
    in_place(folder, name, content)
}

fn bars_only_a_new_file(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        // The folder is closed to us, or the owner or an attribute is not ours to give.
        ErrorKind::PermissionDenied | ErrorKind::Unsupported
        // The owner has no id in our user namespace.
        | ErrorKind::InvalidInput
        // The file is a mount point.
        | ErrorKind::ResourceBusy | ErrorKind::ReadOnlyFilesystem
    )
}

/// Renames a finished file to `name`. The draft has a name of its own, since giving one to a
/// nameless file (`O_TMPFILE`) needs `/proc`.
pub(super) fn replace(
    folder: &Dir,
    name: &OsStr,
    content: &[u8],
    old: Option<File>,
) -> io::Result<()> {
    let mut options = OpenOptions::new();
    options.write(true).create_new(true);
    #[cfg(unix)]
    if old.is_some() {
        // Whoever opened the draft early could go on reading it, whatever its later mode.
        cap_std::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let draft = format!(".acp-{:016x}.tmp", RandomState::new().hash_one(()));
    let mut new = folder.open_with(&draft, &options)?.into_std();
    let draft = scopeguard::guard(draft, |draft| drop(folder.remove_file(draft)));

    new.write_all(content)?;
    if let Some(old) = old {
        #[cfg(unix)]
        copy_owner_and_attributes(&old, &new)?;
        // Last, since a write and a change of owner each clear the set-id bits.
        let wanted = old.metadata()?.permissions();
        if new.metadata()?.permissions() != wanted {
            new.set_permissions(wanted)?;
        }
    }
    flush(&new)?;
    drop(new);
    folder.rename(&*draft, folder, name)?;
    ScopeGuard::into_inner(draft);
    Ok(())
}

#[cfg(unix)]
fn copy_owner_and_attributes(old: &File, new: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    use xattr::FileExt;

    /// These vouch for the old content, so the system itself drops or renews them at a write.
    const OF_THE_CONTENT: [&str; 3] = ["security.capability", "security.evm", "security.ima"];

    let owner = |file: &File| file.metadata().map(|it| (it.uid(), it.gid()));
    let (user, group) = owner(old)?;
    if owner(new)? != (user, group) {
        fchown(new, Some(user), Some(group))?;
    }
    let names = match old.list_xattr() {
        Err(error) if is_unsupported(&error) => return Ok(()),
        // The new file's own include an ACL that it has inherited from the folder.
        names => names?.chain(new.list_xattr()?),
    };
    for name in names.filter(|name| OF_THE_CONTENT.iter().all(|it| name != it)) {
        match old.get_xattr(&name)? {
            wanted if wanted == new.get_xattr(&name)? => {}
            Some(wanted) => new.set_xattr(&name, &wanted)?,
            None => new.remove_xattr(&name)?,
        }
    }
    Ok(())
}

/// Writes what lies past the old end first, so that a full disk shows before any text is lost.
fn in_place(folder: &Dir, name: &OsStr, content: &[u8]) -> io::Result<()> {
    let file = folder.open_with(name, OpenOptions::new().write(true))?;
    let mut file = file.into_std();
    let old_end = file.seek(SeekFrom::End(0))?;
    let (head, tail) =
        content.split_at(content.len().min(old_end.try_into().unwrap_or(usize::MAX)));
    if let Err(error) = file.write_all(tail) {
        let _ = file.set_len(old_end);
        return Err(error);
    }
    file.rewind()?;
    file.write_all(head)?;
    file.set_len(content.len() as u64)?;
    flush(&file)
}

/// Syncs as far as the file system can. On macOS `sync_data` asks for more than some volumes have.
fn flush(file: &File) -> io::Result<()> {
    let mut result = file.sync_data();
    #[cfg(unix)]
    if result.as_ref().is_err_and(is_unsupported) {
        result = rustix::fs::fsync(file).map_err(Into::into);
    }
    if result.as_ref().is_err_and(is_unsupported) {
        result = Ok(());
    }
    result
}

fn is_unsupported(error: &io::Error) -> bool {
    #[cfg(unix)]
    {
        use rustix::io::Errno;
        let codes = [Errno::INVAL, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY];
        if Errno::from_io_error(error).is_some_and(|code| codes.contains(&code)) {
            return true;
        }
    }
    error.kind() == ErrorKind::Unsupported
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_cannot_be_synced_is_no_failure_but_a_fault_of_the_disk_is() {
        let pipe = File::from(std::os::fd::OwnedFd::from(io::pipe().unwrap().1));
        assert!(pipe.sync_data().is_err());
        flush(&pipe).unwrap();
        assert!(!is_unsupported(&rustix::io::Errno::IO.into()));
    }
}
