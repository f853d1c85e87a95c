/*
 * A libFuzzer target for the frame decoder and for byte planes.
 *
 * An input is a byte that says what to do, a 16-bit size, and data.  With
 * FUZZ_CORPUS in the environment, valid inputs are first written there.
 */

#include "postgres.h"

#include "storage/tempcompress_internal.h"
#include "storage/tempcompress_planes.h"
#include "test_tempfile.h"

#define PREFIX_SIZE		3

/* The low bits of the first byte give the method, and these the action. */
#define METHOD_MASK		0x03
#define ACTION_MASK		0x18
#define DECODE_PLAIN	0x00	/* a payload; size is the data's length */
#define DECODE_PLANES	0x08	/* likewise, but one that is split */
#define JOIN			0x10	/* the first "size" bytes are planes */
#define ROUND_TRIP		0x18	/* encode the data; size picks the width */

extern int	LLVMFuzzerInitialize(int *argc, char ***argv);
extern int	LLVMFuzzerTestOneInput(const uint8 *input, size_t len);

static const TempCompressFrameId id = {1, 2};

/* Decode a payload, behind a header that passes its checks. */
static void
fuzz_decode(int method, bool planes, const char *payload, size_t len, size_t size)
{
	size_t		header_len = method == TEMP_COMPRESSION_NONE ?
		TEMPCOMPRESS_RAW_HEADER : sizeof(TempCompressHeader);
	TempCompressHeader header = {
		.method = method,
		.planes = planes,
		.stored_len = header_len + len,
		.data_len = size,
	};
	char	   *frame = palloc(header.stored_len);
	char	   *result = palloc(size);
	const char *problem;

	memcpy(frame, &header, header_len);
	memcpy(frame + header_len, payload, len);
	tempcompress_frame_seal(frame, id);

	problem = tempcompress_frame_decode(frame, header.stored_len, id, result, size);
	EXPECT(problem == NULL || !strstr(problem, "checksum"));

	pfree(frame);
	pfree(result);
}

static void
fuzz_join(const char *data, size_t len, size_t planes_len)
{
	char	   *planes = palloc0(planes_len + TEMPCOMPRESS_PLANES_SLACK);
	char	   *result = palloc(COMPRESS_BLCKSZ);

	memcpy(planes, data, planes_len);
	EXPECT(tempcompress_planes_join(planes, planes_len, data + planes_len, len - planes_len,
									result, COMPRESS_BLCKSZ) <= COMPRESS_BLCKSZ);

	pfree(planes);
	pfree(result);
}

static int
pick_width(const TempCompressRows *rows, size_t choice)
{
	return TEMPCOMPRESS_PLANES_MIN_WIDTH +
		choice % (rows->max_width - TEMPCOMPRESS_PLANES_MIN_WIDTH + 1);
}

/* Returns the length of the frame, or 0 if the data does not shrink. */
static size_t
encode(int method, const char *data, size_t len, size_t choice, char *frame)
{
	TempCompressRows rows;

	if (choice == 0 || !tempcompress_planes_find_rows(data, len, &rows))
		return tempcompress_frame_compress(method, data, len, frame);
	return tempcompress_frame_split(method, data, len, &rows,
									pick_width(&rows, choice / 2), choice % 2, frame);
}

static void
fuzz_round_trip(int method, const char *data, size_t len, size_t choice)
{
	char	   *frame = palloc(TEMPCOMPRESS_BOUND(len));
	char	   *result = palloc(len);
	size_t		stored_len = encode(method, data, len, choice, frame);

	if (stored_len == 0)
		stored_len = tempcompress_frame_raw(data, len, frame);
	EXPECT(stored_len <= TEMPCOMPRESS_RAW_HEADER + len);
	tempcompress_frame_seal(frame, id);
	EXPECT(tempcompress_frame_decode(frame, stored_len, id, result, len) == NULL);
	EXPECT(memcmp(result, data, len) == 0);

	pfree(frame);
	pfree(result);
}

int
LLVMFuzzerTestOneInput(const uint8 *input, size_t len)
{
	const char *data;
	int			method;
	int			action;
	size_t		size;

	if (len < PREFIX_SIZE)
		return 0;
	method = input[0] & METHOD_MASK;
	action = input[0] & ACTION_MASK;
	size = input[1] | input[2] << 8;
	data = (const char *) input + PREFIX_SIZE;
	len -= PREFIX_SIZE;

	if (action == JOIN)
		fuzz_join(data, len, Min(size, len));
	else if (action != ROUND_TRIP)
		fuzz_decode(method, action == DECODE_PLANES, data, len, size);
	else if (tempcompress_method_supported(method))
		fuzz_round_trip(method, data, len, size);

	return 0;
}

static void
write_input(const char *directory, int first, size_t size, const char *data, size_t len)
{
	static int	count = 0;
	uint8		prefix[PREFIX_SIZE] = {first, size & 0xFF, size >> 8};
	char		path[MAXPGPATH];
	FILE	   *file;

	snprintf(path, sizeof(path), "%s/seed-%d", directory, count++);
	EXPECT((file = fopen(path, "wb")) != NULL);
	EXPECT(fwrite(prefix, 1, PREFIX_SIZE, file) == PREFIX_SIZE);
	EXPECT(fwrite(data, 1, len, file) == len);
	EXPECT(fclose(file) == 0);
}

/* Write an input for each action, made from the same rows, which may fill a frame. */
static void
write_inputs(const char *directory, pg_prng_state *prng, int method, bool full)
{
	int			row_len = TEMPCOMPRESS_PLANES_MIN_WIDTH + random_length(prng, 100);
	size_t		len = full ? COMPRESS_BLCKSZ : 500 + 30 * row_len + random_length(prng, 8000);
	size_t		choice = random_length(prng, 500);
	char	   *data = palloc(len);
	char	   *planes = palloc(TEMPCOMPRESS_PLANES_BOUND(len) + len);
	char	   *rest = palloc(len);
	char	   *frame = palloc(TEMPCOMPRESS_BOUND(len));
	TempCompressHeader header;
	TempCompressRows rows;
	size_t		stored_len;
	size_t		planes_len;
	size_t		rest_len;

	random_rows(prng, data, len, pg_prng_bool(prng) ? sizeof(uint32) : 0,
				row_len, random_length(prng, 8));
	write_input(directory, ROUND_TRIP | method, choice, data, len);

	stored_len = encode(method, data, len, choice, frame);
	EXPECT(stored_len > 0);
	header = tempcompress_frame_header(frame);
	write_input(directory, (header.planes ? DECODE_PLANES : DECODE_PLAIN) | header.method,
				len, frame + sizeof(header), stored_len - sizeof(header));

	EXPECT(tempcompress_planes_find_rows(data, len, &rows));
	planes_len = tempcompress_planes_split(data, len, &rows, pick_width(&rows, choice),
										   planes, rest, &rest_len);
	memcpy(planes + planes_len, rest, rest_len);
	write_input(directory, JOIN, planes_len, planes, planes_len + rest_len);

	pfree(data);
	pfree(frame);
	pfree(planes);
	pfree(rest);
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *directory = getenv("FUZZ_CORPUS");
	pg_prng_state prng;

	pg_prng_seed(&prng, 1);
	for (int i = 0; directory != NULL && i < 100; i++)
		write_inputs(directory, &prng, i % 2 ? TEMP_COMPRESSION_LZ4 : TEMP_COMPRESSION_ZSTD,
					 i % 5 == 0);

	return 0;
}
