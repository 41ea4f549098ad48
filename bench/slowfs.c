// A stand-in for a shared file system: a read-only FUSE view of $SLOW_ROOT in which each request
// takes half a millisecond and reads share a 1 GB/s link. $SLOW_COUNTER holds the request count.
#define FUSE_USE_VERSION 31
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000ull
#define LATENCY 500000

static int root;
static uint64_t *requests, link_free_at;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void serve(size_t bytes) {
    struct timespec time;
    prctl(PR_SET_TIMERSLACK, 1000);
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t end = time.tv_sec * SECOND + time.tv_nsec;
    pthread_mutex_lock(&mutex);
    ++*requests;
    if (bytes) end = link_free_at = (link_free_at > end ? link_free_at : end) + bytes;
    pthread_mutex_unlock(&mutex);
    time = (struct timespec){(end + LATENCY) / SECOND, (end + LATENCY) % SECOND};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR) {}
}

static const char *relative(const char *path) { return path[1] ? path + 1 : "."; }

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file) {
    serve(0);
    return fstatat(root, relative(path), status, AT_SYMLINK_NOFOLLOW) ? -errno : 0;
}

static int read_link(const char *path, char *target, size_t size) {
    serve(0);
    ssize_t length = readlinkat(root, relative(path), target, size - 1);
    if (length < 0) return -errno;
    target[length] = 0;
    return 0;
}

static int open_file(const char *path, struct fuse_file_info *file) {
    serve(0);
    int descriptor = openat(root, relative(path), O_RDONLY);
    if (descriptor < 0) return -errno;
    file->fh = descriptor;
    file->keep_cache = 1;
    return 0;
}

static int read_file(const char *path, char *data, size_t size, off_t at, struct fuse_file_info *file) {
    ssize_t length = pread(file->fh, data, size, at);
    if (length < 0) return -errno;
    serve(length);
    return length;
}

static int close_file(const char *path, struct fuse_file_info *file) { return close(file->fh); }

static int list(const char *path, void *names, fuse_fill_dir_t add, off_t at,
                struct fuse_file_info *file, enum fuse_readdir_flags flags) {
    serve(0);
    DIR *folder = fdopendir(openat(root, relative(path), O_RDONLY | O_DIRECTORY));
    if (!folder) return -ENOENT;
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat status = {.st_ino = entry->d_ino, .st_mode = entry->d_type << 12};
        add(names, entry->d_name, &status, 0, 0);
    }
    return closedir(folder);
}

// The client caches attributes, missing names, links and data; opens and listings reach the server.
static void *start(struct fuse_conn_info *connection, struct fuse_config *config) {
    config->entry_timeout = config->attr_timeout = config->negative_timeout = 3600;
    config->use_ino = 1;
    connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
    connection->want &= ~(FUSE_CAP_READDIRPLUS | FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_AUTO_INVAL_DATA);
    return NULL;
}

int main(int count, char **words) {
    root = open(getenv("SLOW_ROOT"), O_RDONLY | O_DIRECTORY);
    int counter = open(getenv("SLOW_COUNTER"), O_RDWR | O_CREAT | O_TRUNC, 0644);
    if (root < 0 || counter < 0 || ftruncate(counter, sizeof *requests)) return 1;
    requests = mmap(NULL, sizeof *requests, PROT_READ | PROT_WRITE, MAP_SHARED, counter, 0);
    struct fuse_operations operations = {
        .getattr = get_attributes, .readlink = read_link, .open = open_file, .read = read_file,
        .release = close_file, .readdir = list, .init = start};
    return fuse_main(count, words, &operations, NULL);
}
