/* Preloaded into a daemon, this makes its disk and clock misbehave while files exist in the folder $FAULTS. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* A fault is a link, whose target is a number. It is 0 if there is none. */
static long fault(const char *name) {
    char path[4096], value[32] = {0};
    int saved = errno;
    snprintf(path, sizeof path, "%s/%s", getenv("FAULTS"), name);
    long found = readlink(path, value, sizeof value - 1) > 0 ? atol(value) : 0;
    errno = saved;
    return found;
}

ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset) {
    if (fault("full")) return errno = ENOSPC, -1;
    return REAL(pwrite64)(file, data, size, offset);
}

int fsync(int file) { return fault("fsync") ? (errno = EIO, -1) : REAL(fsync)(file); }

int fdatasync(int file) { return fault("fsync") ? (errno = EIO, -1) : REAL(fdatasync)(file); }

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = REAL(clock_gettime)(clock, now);
    if (clock == CLOCK_REALTIME) now->tv_sec += fault("clock");
    return result;
}
