// Preloaded, it makes the file system behave as the variable MOUNT says:
//
//   no-folder-sync  fsync of a folder gives EINVAL
//   no-locks        every lock gives ENOLCK
//   full            a write to a regular file gives ENOSPC

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/types.h>

enum { SET_LOCK = 6 };  // F_SETLK; <fcntl.h> would rename the function.

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int is(const char* mount) { return strcmp(getenv("MOUNT"), mount) == 0; }

static int refuse(int cause) { return errno = cause, -1; }

static mode_t mode_of(int file) {
    struct stat status;
    return fstat(file, &status) == 0 ? status.st_mode : 0;
}

int fsync(int file) { return is("no-folder-sync") && S_ISDIR(mode_of(file)) ? refuse(EINVAL) : REAL(fsync)(file); }

int flock(int file, int how) { return is("no-locks") ? refuse(ENOLCK) : REAL(flock)(file, how); }

int fcntl(int file, int command, void* argument) {
    return is("no-locks") && command == SET_LOCK ? refuse(ENOLCK) : REAL(fcntl)(file, command, argument);
}

ssize_t write(int file, const void* bytes, size_t length) {
    return is("full") && S_ISREG(mode_of(file)) ? refuse(ENOSPC) : REAL(write)(file, bytes, length);
}
