"""Run as `folding_mount.py BACKING MOUNT`: a view of a folder that takes names as a Mac's default volume does.

Case and the form of an accent are kept as written, and ignored when a name is looked up.
"""

import os
import sys
import unicodedata

import mfusepy


def key(name):
    return unicodedata.normalize("NFD", name).casefold()


class Folding(mfusepy.Operations):
    use_ns = True

    def __init__(self, backing):
        self.backing = backing

    def stored(self, path):
        folder, name = os.path.split(path)
        if not name:
            return self.backing
        above = self.stored(folder)
        if not os.path.lexists(f"{above}/{name}"):
            name = {key(each): each for each in os.listdir(above)}.get(key(name), name)
        return f"{above}/{name}"

    def getattr(self, path, fh=None):
        status = os.lstat(self.stored(path)) if path else os.fstat(fh)
        plain = {
            name: getattr(status, name) for name in ("st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size")
        }
        return plain | {name: getattr(status, f"{name}_ns") for name in ("st_atime", "st_mtime", "st_ctime")}

    def readdir(self, path, fh):
        with os.scandir(self.stored(path)) as listing:
            found = [(item.name, item.stat(follow_symlinks=False)) for item in listing]
        return [(name, {"st_mode": status.st_mode, "st_ino": status.st_ino}, 0) for name, status in found]

    def rename(self, old, new):
        source, target = self.stored(old), self.stored(new)
        if source == target:
            target = os.path.join(os.path.dirname(source), os.path.basename(new))
        os.rename(source, target)

    def create(self, path, mode, fi=None):
        return os.open(self.stored(path), os.O_CREAT | os.O_RDWR, mode)

    def open(self, path, flags):
        return os.open(self.stored(path), flags)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def release(self, path, fh):
        os.close(fh)

    def truncate(self, path, length, fh=None):
        os.truncate(self.stored(path), length)

    def mkdir(self, path, mode):
        os.mkdir(self.stored(path), mode)

    def rmdir(self, path):
        os.rmdir(self.stored(path))

    def unlink(self, path):
        os.unlink(self.stored(path))

    def symlink(self, target, source):
        os.symlink(source, self.stored(target))

    def readlink(self, path):
        return os.readlink(self.stored(path))

    def link(self, target, source):
        os.link(self.stored(source), self.stored(target))

    def chmod(self, path, mode):
        os.chmod(self.stored(path), mode)

    def chown(self, path, uid, gid):
        os.lchown(self.stored(path), uid, gid)

    def utimens(self, path, times=None):
        os.utime(self.stored(path))


if __name__ == "__main__":
    os.umask(0)
    uncached = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    mfusepy.FUSE(Folding(sys.argv[1]), sys.argv[2], foreground=True, nothreads=True, use_ino=True, **uncached)
