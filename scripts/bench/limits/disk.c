/*
 * Serve an image file through FUSE, at the pace of a modelled device.
 *
 *     disk IMAGE MOUNT_POINT BYTES_A_SECOND REQUESTS_A_SECOND SEEK LATENCY
 *
 * The device works on one request at a time, in order of arrival.  A request
 * keeps it busy for the longer of its transfer and its share of the request
 * rate, and for SEEK seconds more unless waiting for the head to pass over the
 * gap is quicker.  LATENCY is the seconds on the way, in which requests overlap.
 *
 * Each line on standard input is answered with the seconds that the device has
 * been busy so far.  The program ends with its standard input.
 *
 * It speaks the kernel's protocol itself, because the order of arrival decides
 * the seeks, and each further copy of the data takes CPU time from the server.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define QUEUE_DEPTH		32
#define MAX_TRANSFER	(1024 * 1024)
#define PAGE			4096
#define WRITE_HEADER	(sizeof(struct fuse_in_header) + sizeof(struct fuse_write_in))

static int	image;
static int	channel;
static double bandwidth;
static double request_rate;
static double seek;
static double latency;

static pthread_mutex_t arrival_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
static double busy_until;
static double busy_total;
static double head;

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

/* Queue a transfer, and return when it will be complete. */
static double
schedule(double offset, double size)
{
	double		busy = fmax(size / bandwidth, 1 / request_rate);
	double		done;

	pthread_mutex_lock(&device_lock);
	busy += offset < head ? seek : fmin(seek, (offset - head) / bandwidth);
	head = offset + size;
	busy_total += busy;
	done = busy_until = fmax(busy_until, now()) + busy;
	pthread_mutex_unlock(&device_lock);
	return done + latency;
}

/* A negative size stands for the error in errno. */
static void
reply(const struct fuse_in_header *request, void *body, ssize_t size)
{
	struct fuse_out_header header = {.unique = request->unique,.error = size < 0 ? -errno : 0};
	struct iovec parts[] = {{&header, sizeof(header)}, {body, size < 0 ? 0 : size}};

	header.len = sizeof(header) + parts[1].iov_len;
	if (writev(channel, parts, 2) < 0 && errno != ENOENT)
		err(1, "cannot answer the kernel");
}

/* Answer any request but a read or a write. */
static void
administer(const struct fuse_in_header *request)
{
	const struct fuse_fallocate_in *hole = (const void *) (request + 1);
	struct fuse_init_out init = {
		.major = FUSE_KERNEL_VERSION,.minor = FUSE_KERNEL_MINOR_VERSION,
		.flags = FUSE_ASYNC_READ | FUSE_ASYNC_DIO | FUSE_BIG_WRITES | FUSE_MAX_PAGES,
		.max_write = MAX_TRANSFER,.max_pages = MAX_TRANSFER / PAGE,
		.max_background = QUEUE_DEPTH,.congestion_threshold = QUEUE_DEPTH,
	};
	struct fuse_attr_out attributes = {
		.attr_valid = 86400,
		.attr = {.mode = S_IFREG | 0600,.nlink = 1,.size = lseek(image, 0, SEEK_END)},
	};
	struct fuse_statfs_out sizes = {.st = {.bsize = PAGE,.frsize = PAGE}};
	struct fuse_open_out opened = {0};

	errno = ENOSYS;
	if (request->opcode == FUSE_INIT)
		reply(request, &init, sizeof(init));
	else if (request->opcode == FUSE_GETATTR)
		reply(request, &attributes, sizeof(attributes));
	else if (request->opcode == FUSE_STATFS)
		reply(request, &sizes, sizeof(sizes));
	else if (request->opcode == FUSE_OPEN)
		reply(request, &opened, sizeof(opened));
	else if (request->opcode == FUSE_FALLOCATE)
		reply(request, NULL, fallocate(image, hole->mode, hole->offset, hole->length));
	else if (request->opcode != FUSE_FORGET && request->opcode != FUSE_BATCH_FORGET)
		reply(request, NULL, -1);
}

static void *
serve(void *unused)
{
	/* Requests are received so that a write's data is aligned for O_DIRECT. */
	char	   *data = (char *) aligned_alloc(PAGE, PAGE + MAX_TRANSFER) + PAGE;
	struct fuse_in_header *request = (void *) (data - WRITE_HEADER);
	struct fuse_write_in *range = (void *) (request + 1);	/* a read's begins alike */

	for (;;)
	{
		double		done = 0;
		struct timespec until;
		struct fuse_write_out written = {0};
		ssize_t		size;

		pthread_mutex_lock(&arrival_lock);
		while (read(channel, request, WRITE_HEADER + MAX_TRANSFER) < 0)
			if (errno != EINTR && errno != ENOENT)
				exit(errno != ENODEV);	/* which means unmounted */
		if (request->opcode == FUSE_READ || request->opcode == FUSE_WRITE)
			done = schedule(range->offset, range->size);
		pthread_mutex_unlock(&arrival_lock);
		if (!done)
		{
			administer(request);
			continue;
		}

		if (request->opcode == FUSE_READ)
			size = pread(image, data, range->size, range->offset);
		else
			size = pwrite(image, data, range->size, range->offset);
		written.size = size;
		until.tv_sec = done;
		until.tv_nsec = fmod(done, 1) * 1e9;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
		if (request->opcode == FUSE_READ)
			reply(request, data, size);
		else
			reply(request, &written, size < 0 ? -1 : sizeof(written));
	}
	return NULL;
}

int
main(int argc, char **argv)
{
	char		options[100];
	pthread_t	thread;

	if (argc != 7)
		errx(2, "expected an image, a mount point and four numbers");
	bandwidth = atof(argv[3]);
	request_rate = atof(argv[4]);
	seek = atof(argv[5]);
	latency = atof(argv[6]);

	/* Not every file system has O_DIRECT. */
	if ((image = open(argv[1], O_RDWR | O_DIRECT)) < 0 && (image = open(argv[1], O_RDWR)) < 0)
		err(1, "cannot open %s", argv[1]);
	if ((channel = open("/dev/fuse", O_RDWR)) < 0)
		err(1, "cannot open /dev/fuse");
	snprintf(options, sizeof(options), "fd=%d,rootmode=%o,user_id=0,group_id=0,allow_other", channel, S_IFREG);
	if (mount("disk", argv[2], "fuse", MS_NOSUID | MS_NODEV, options) != 0)
		err(1, "cannot mount a FUSE file system");

	/* The default slack would add half again to an SSD's latency. */
	prctl(PR_SET_TIMERSLACK, 1);
	for (int i = 0; i < QUEUE_DEPTH; i++)
		if ((errno = pthread_create(&thread, NULL, serve, NULL)) != 0)
			err(1, "cannot start a thread");
	while (getchar() != EOF)
	{
		pthread_mutex_lock(&device_lock);
		printf("%f\n", busy_total - fmax(0, busy_until - now()));
		pthread_mutex_unlock(&device_lock);
		fflush(stdout);
	}
	return 0;
}
