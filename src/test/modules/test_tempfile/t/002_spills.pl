
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test the space and memory that each kind of spill takes, and that it notices
# damage.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(max);
use PostgreSQL::Test::Utils;
use SpillChecks;
use TempFileTest;
use Test::More;

my $node = start_node(
	q(
enable_mergejoin = off
enable_nestloop = off
));
my $block = block_size($node);

my $join = 'SELECT a.t, b.t AS u FROM items a JOIN items b ON a.id = b.k';
my $noise_join = 'SELECT sum(hashbytea(a.v || b.v))
	FROM noise a JOIN noise b ON a.id = b.k';

# The rows are so long that their headers leave next to nothing to compress.
$node->safe_psql(
	'postgres', q(
	CREATE TABLE noise (id int, k int, v bytea STORAGE PLAIN);
	INSERT INTO noise SELECT id, id * 7919 % 10000,
		random_bytes(id, current_setting('block_size')::int * 7 / 8)
	FROM generate_series(0, 9999) id
	WHERE id < 10000000 / current_setting('block_size')::int;
	ANALYZE noise));

# A batch has to be several frames long, so larger blocks call for more rows.
my $scale = $block > 8192 ? $block / 8192 : 1;
my $scaled_join = $join =~ s/items/scaled/gr;
$node->safe_psql(
	'postgres', qq(
	CREATE TABLE scaled AS SELECT id + 20000 * n AS id, k + 20000 * n AS k, t
	FROM generate_series(0, $scale - 1) n, items ORDER BY 1;
	ANALYZE scaled));

# Returns SQL that, for this session, makes the planner expect so many items.
sub pretend_rows
{
	my ($rows) = @_;

	return
	  "BEGIN; UPDATE pg_class SET reltuples = $rows WHERE relname = 'items';";
}

# Returns SQL that leaves many cursors open, some way into a query.
sub open_cursors
{
	my ($count, $query, $rows) = @_;

	return 'BEGIN;'
	  . join('',
		map { "DECLARE c$_ SCROLL CURSOR FOR $query; MOVE $rows c$_;" }
		  1 .. $count);
}

sub test_hash_join
{
	local $ENV{PGOPTIONS} = '-c hash_mem_multiplier=' . 8 * $scale;

	check_space($node, 'hash join',
		"SELECT sum(hashtext(t || u)) FROM ($scaled_join) j");
	check_growth($node, 'hash join', $noise_join);
	check_repeatable($node, 'hash join', $join);
	check_damage($node, 'hash join', $scaled_join);
	check_memory(
		$node, 'few batches',
		"SET hash_mem_multiplier = 1;
		SELECT count(*) FROM ($join AND watch_memory()) j WHERE t <> u");
	return;
}

# Change the setting while a join is creating, writing and reading files.
sub test_changing_setting
{
	local $ENV{PGOPTIONS} = '-c hash_mem_multiplier=8';
	my @methods = ('none', compression_methods());
	my $fetches = join(
		'',
		map {
			"SET temp_file_compression = $methods[$_ % @methods]; FETCH 200 c;"
		} 1 .. 100);

	ok( $node->safe_psql('postgres',
			"BEGIN; DECLARE c CURSOR FOR $join; $fetches") eq
		  $node->safe_psql('postgres', $join),
		'setting changes under an open cursor');
	return;
}

# Some rows are long enough to be written out, however small their batch.  A
# few rows take us past the first batch, by when all the files exist.
sub test_memory_of_batches
{
	my ($plan) = check_memory(
		$node, 'many batches',
		pretend_rows(5e10) . q(
		SET work_mem = '512kB'; SET hash_mem_multiplier = 8;
		EXPLAIN (ANALYZE, TIMING OFF)
		SELECT a.t, b.t
		FROM (SELECT id, sometimes_long(id, t) AS t FROM items
			  WHERE watch_memory() OFFSET 0) a
			JOIN items b ON a.id = b.k
		LIMIT 50));

	cmp_ok(
		($plan =~ /Batches: (\d+)/)[0],
		'>=',
		$block > 8192 ? 4096 : 8192,
		'there were many batches');
	return;
}

# Without compression, these files are so small that few are ever written.  A
# wrong guess makes the number of batches grow, so that they are appended to.
sub test_small_batches
{
	my $sql = "SET work_mem = 256; SET temp_file_limit = 100; SET log_temp_files = -1;
		SELECT sum(hashtext(t || u)) FROM ($join) j";
	my %guesses = (
		'overestimate' => pretend_rows(5e7) . $sql,
		'underestimate' => $sql =~ s/limit = 100/limit = 100000/r =~ s/= 256/= 64/r =~
		  s/b\.k/b.k AND b.id + 0 = b.id/r);

	foreach my $name (sort keys %guesses)
	{
		my $expected = with_method($node, 'none', $guesses{$name});

		is(with_method($node, $_, $guesses{$name}), $expected, "$_: small files, $name")
		  foreach all_methods();
	}
	return;
}

# Likewise for files of any size, even if their rows do not compress.  Nothing
# is on the outer side, to make up for what the inner one writes too soon.
sub test_least_limit
{
	my ($rows) = @_;
	my $sql = "SET work_mem = '4MB'; SET log_temp_files = -1;
		SELECT max(length(b)) FROM wanted JOIN blobs USING (i)";
	my $completes = sub {
		$node->psql('postgres',
			"SET temp_file_compression = $_[0]; SET temp_file_limit = $_[1]; $sql") == 0;
	};
	my ($low, $high) = (0, 16384);

	$node->safe_psql(
		'postgres', "DROP TABLE IF EXISTS blobs, wanted;
		CREATE TABLE blobs AS SELECT i, random_bytes(i, $block / 7) AS b FROM generate_series(1, $rows) i;
		CREATE TABLE wanted AS SELECT i FROM generate_series(1, 30) i;
		ANALYZE blobs, wanted;
		UPDATE pg_class SET reltuples = 600000 WHERE relname = 'blobs';
		UPDATE pg_class SET reltuples = 9e8 WHERE relname = 'wanted'");
	$high *= $block / 8192;
	while ($high - $low > 1)
	{
		my $middle = int(($low + $high) / 2);

		($completes->('none', $middle) ? $high : $low) = $middle;
	}

	cmp_ok($high, '>', $block / 8, "$rows random rows spill");
	ok($completes->($_, int($high * max_growth($node)) + 1), "$_: $rows random rows, least limit")
	  foreach all_methods();
	return;
}

# All frames are of full size, but the last of each file.
sub test_few_batches
{
	my $rows = "(SELECT id, repeat(t, $block / 512) AS t FROM items OFFSET 0)";
	my $output = with_method(
		$node, (compression_methods())[0], "
		SET work_mem = @{[ $block / 8 ]}; SET hash_mem_multiplier = 1;
		EXPLAIN (ANALYZE, TIMING OFF)
		SELECT a.t, b.t FROM $rows a JOIN $rows b USING (id);
		SELECT bytes_encoded() / frames_encoded()");

	like($output, qr/Batches: 64\b/, 'there were 64 batches');
	cmp_ok(($output =~ /(\d+)\z/)[0], '>', 3.8 * $block, 'mean frame with 64 batches');
	return;
}

# There are more files than the budget has full-size buffers for, and each gets
# several frames.
sub test_frames_of_batches
{
	my ($batches) = @_;

	# With a huge estimate, the memory decides the number of batches.
	my $memory = $batches / ($block > 8192 ? 1 : $block > 2048 ? 2 : 4);
	$memory /= 2 if check_pg_config('#define SIZEOF_VOID_P 4');
	my $copies = int($batches * $block / 131072) + 1;
	my $rows = "(SELECT id, repeat(t, $copies) AS t FROM items OFFSET 0)";

	my $output = with_method(
		$node, (compression_methods())[0],
		pretend_rows(5e10) . "
		SET work_mem = $memory; SET hash_mem_multiplier = 1;
		EXPLAIN (ANALYZE, TIMING OFF)
		SELECT a.t, b.t FROM $rows a JOIN $rows b USING (id);
		SELECT bytes_encoded() / frames_encoded()");

	cmp_ok(($output =~ /Batches: (\d+)/)[0],
		'>=', $batches, "there were $batches batches");

	# A frame's header takes eight bytes of its buffer.
	cmp_ok(($output =~ /(\d+)\z/)[0],
		'>=', 2 * $block - 8, "mean frame with $batches batches");
	return;
}

sub test_parallel_hash_join
{
	my $name = 'parallel hash join';

	# temp_file_limit is for one process, so have the leader do all the work.
	local $ENV{PGOPTIONS} = join(
		' ',
		map { "-c $_" }
		  qw(hash_mem_multiplier=8 max_parallel_workers=0
		  max_parallel_workers_per_gather=2 min_parallel_table_scan_size=0
		  parallel_setup_cost=0 parallel_tuple_cost=0));

	# A shared file counts only until it is closed, so one side counts at a time.
	check_space(
		$node, $name,
		"SET work_mem = @{[ 64 * $scale ]};
		SELECT sum(hashtext(t || u)) FROM ($scaled_join) j", 0.5);

	my $log_start = -s $node->logfile;
	check_growth($node, $name, $noise_join);
	ok($node->log_contains(qr/temporary file: .*\.fileset/, $log_start),
		'the noise was in shared files');

	$log_start = -s $node->logfile;
	check_damage($node, $name, $join);
	ok($node->log_contains(qr/invalid data in .*\.fileset/, $log_start),
		'the damaged files were shared ones');

	my ($plan) = check_memory($node, $name,
		"SET hash_mem_multiplier = 1; EXPLAIN ANALYZE $join AND watch_memory()"
	);
	like($plan, qr/Parallel Hash Join/, 'the join was parallel');
	return;
}

sub test_tuplestore
{
	my $window = 'SELECT t, count(*) OVER () FROM items';

	check_space($node, 'window',
		"SELECT sum(hashtext(t) + count) FROM ($window) w");
	check_growth(
		$node, 'window',
		'SELECT sum(hashbytea(v) + count)
		FROM (SELECT v, count(*) OVER () FROM noise) w');
	check_repeatable($node, 'window', $window);
	check_damage($node, 'window', $window);

	# A held cursor outlives its transaction, errors, and the setting.
	check_space(
		$node, 'held cursor', q(
		DECLARE c SCROLL CURSOR WITH HOLD FOR TABLE items;
		SET temp_file_compression = none;
		FETCH 500 c;
		BEGIN; SAVEPOINT s; FETCH ABSOLUTE 15000 c; ROLLBACK TO s;
		FETCH BACKWARD 500 c; ROLLBACK;
		FETCH ALL c; CLOSE c));

	foreach my $method (compression_methods())
	{
		my $log_start = -s $node->logfile;
		my ($shown) =
		  with_method($node, $method, "EXPLAIN ANALYZE $window") =~
		  /Storage: Disk  Maximum Storage: (\d+)kB/;
		my ($size) = slurp_file($node->logfile, $log_start) =~ /, size (\d+)/;

		is( $shown,
			int(($size + 1023) / 1024),
			"$method: EXPLAIN's disk usage");
	}
	return;
}

# Returns a query with so many lead() calls, by default each a frame ahead of
# the last.  Eight rows fill a frame.
sub leads
{
	my ($count, $gap) = @_;
	$gap //= 9;
	my $calls = join(', ', map { "lead(id, $_ * $gap) OVER ()" } 1 .. $count);

	return "SELECT length(t), $calls
		FROM (SELECT id, left(repeat(t, $block / 256), -24) AS t
			  FROM items LIMIT $count * $gap + 150) i";
}

sub test_memory_of_tuplestores
{
	my $ctes = join(
		' UNION ALL ',
		(   '(WITH c AS MATERIALIZED (TABLE items LIMIT 1000) TABLE c UNION ALL TABLE c)'
		) x 300);

	check_memory(
		$node,
		'many tuplestores',
		"SELECT count(*) FROM ($ctes) u WHERE watch_memory()");
	check_memory($node, 'many read pointers',
		open_cursors(1, leads(200), 10));
	check_memory($node, 'many windows',
		open_cursors(40, leads($block < 8192 ? 32 : 8), 50));
	return;
}

sub test_many_readers
{
	my ($method) = @_;
	my $measure = sub {
		return split(
			/\|/,
			with_method(
				$node, $method, "SELECT * FROM test_read_pointers($_[0])"));
	};

	# Each call passes ten frames.
	my $per_frame = sub {
		return with_method(
			$node, $method,
			open_cursors(1, leads(@_), 20) . '
			SELECT frames_decoded() AS decoded \gset
			MOVE 80 c1;
			SELECT (frames_decoded() - :decoded) / 10');
	};
	my $apart = $per_frame->(40, 20);
	ok($apart >= 36 && $apart <= 44,
		"$method: 40 distant calls of lead() decode a frame about once each")
	  or diag("$apart decodes");
	cmp_ok($per_frame->(100), '<=', 110,
		"$method: 100 adjacent ones do no more");

	my ($decodes, $grown, $shrunk) = $measure->(100);
	cmp_ok($decodes, '<=', 1.1, "$method: 100 read pointers");
	cmp_ok($grown, '>', 100 * 4 * $block, "$method: each keeps its frame");

  SKIP:
	{
		# Small entries stay on the memory context's free lists, and their
		# headers take much of the budget.
		skip 'the cache exceeds these bounds with small blocks', 9
		  if $block < 8192;

		cmp_ok($shrunk, '<', $grown / 10, "$method: the cache shrinks again");

		# Now there is room for only a block each, a quarter of a frame.
		foreach my $count (398 .. 401)
		{
			($decodes, $grown) = $measure->($count);
			cmp_ok($decodes, '<=', 4.4, "$method: $count read pointers");
			cmp_ok($grown, '<', 512 * $block, "$method: within the budget");
		}
	}
	return;
}

sub test_sort
{
	my $sort = 'SELECT t FROM items ORDER BY k';

	check_space($node, 'sort',
		"SELECT hashtext(string_agg(t, '')) FROM ($sort) s");
	check_space(
		$node, 'index build',
		"SET maintenance_work_mem = '1MB';
		CREATE INDEX i ON items (t); DROP INDEX i");
	check_growth(
		$node, "sort in $_",
		"SET work_mem = '$_'; SELECT sum(hashbytea(v))
		FROM (SELECT v FROM noise ORDER BY k OFFSET 0) s"
	) foreach qw(64kB 256kB 2MB);
	check_repeatable($node, 'sort', $sort);
	check_damage($node, 'sort', $sort);
	return;
}

sub test_index_build
{
	my ($method) = @_;

	# The leader of a parallel sort imports tapes.
	my (undef, $decoded, $messages) = $node->psql(
		'postgres', "SET temp_file_compression = $method;
		BEGIN; ALTER TABLE items SET (parallel_workers = 2);
		SET client_min_messages = debug1;
		CREATE INDEX ON items (t);
		SELECT frames_decoded() > 0");
	like($messages, qr/request for 2 parallel workers/, "$method: parallel");
	is($decoded, 't', "$method: leader reads compressed tapes");

	my ($small, $large) = map {
		with_method(
			$node, $method,
			"SET work_mem = '$_'; SET maintenance_work_mem = '1MB';
			BEGIN; CREATE INDEX ON items (t);
			SELECT bytes_encoded() / frames_encoded()")
	} qw(64kB 64MB);
	is($small, $large, "$method: work_mem does not size an index's frames");
	cmp_ok($small, '>', 3 * $block, "$method: those frames are large");
	return;
}

# With 32 blocks of memory, a sort does not depend on the budget for full-size
# frames.  These rows repeat at a distance that small frames would not span.
sub test_sort_among_files
{
	my ($method) = @_;
	my $cursors = join('',
		map { "DECLARE c$_ CURSOR WITH HOLD FOR TABLE items LIMIT 500;" }
		  1 .. 150);

	my ($disk) = with_method(
		$node, $method, "$cursors
		SET work_mem = @{[ max(64, 32 * $block / 1024) ]};
		EXPLAIN ANALYZE SELECT id / 8, random_bytes(id / 8, $block / 2)
		FROM items WHERE id < 800 ORDER BY 1") =~ /Disk: (\d+)kB/;

	cmp_ok(
		$disk * 1024,
		'<',
		800 * $block / 4,
		"$method: sort among many files");
	return;
}

sub test_memory_of_sorts
{
	my $sorts = join(' UNION ALL ',
		('(SELECT * FROM (TABLE items LIMIT 2500) i ORDER BY t, k)') x 100);

	check_memory($node, 'many sorts',
		"SELECT count(t) FROM ($sorts) u WHERE watch_memory()");
	check_memory(
		$node,
		'many scrollable sorts',
		"SET work_mem = '256kB';"
		  . open_cursors(
			200,
			'SELECT repeat(t, 8), k FROM (TABLE items LIMIT 400) i ORDER BY k',
			100));
	return;
}

# A merge must be organized in the same way, and in the same memory.
sub test_merge
{
	my $describe = sub {
		my (undef, $memory, $trace) = $node->psql(
			'postgres', "SET temp_file_compression = $_[0];
			SELECT test_merge_memory(500, 256 * 1024);
			SET client_min_messages = log; SET trace_sort = on;
			SELECT t FROM items ORDER BY k OFFSET 20000");
		return ($memory,
			$trace =~ /(merge pass of \d+ input runs on \d+ tapes)/g);
	};

	my ($plain_memory, @plain_passes) = $describe->('none');
	cmp_ok(scalar @plain_passes, '>', 1, 'there are several merge passes');

	foreach my $method (compression_methods())
	{
		my ($memory, @passes) = $describe->($method);

		is_deeply(\@passes, \@plain_passes, "$method: same merge passes");
		cmp_ok($memory, '<', 1.02 * $plain_memory, "$method: 500-way merge");
	}
	return;
}

sub test_alternating_tapes
{
	my ($method) = @_;

	cmp_ok(
		with_method($node, $method, "SELECT test_alternating_tapes($_)"),
		'>=',
		4 * $block - 8,
		"$method: alternating tapes have full frames, preallocate $_"
	) foreach qw(false true);
	return;
}

sub test_hash_aggregation
{
	local $ENV{PGOPTIONS} = '-c enable_sort=off';
	my $name = 'hash aggregation';
	my $agg = 'SELECT t, count(*) FROM items GROUP BY t';

	check_space($node, $name,
		"SELECT sum(hashtext(t) + count) FROM ($agg) a");
	check_growth(
		$node, "$name in $_",
		"SET work_mem = '$_'; SELECT sum(hashbytea(v))
		FROM (SELECT v FROM noise GROUP BY v) a"
	) foreach qw(64kB 1MB);
	check_repeatable($node, $name, $agg);
	check_damage($node, $name, $agg);
	check_memory(
		$node, 'many grouping sets', q(
		EXPLAIN ANALYZE SELECT max(t) FROM items WHERE id < 3000 AND watch_memory()
		GROUP BY k, CUBE (id % 2, id % 3, id % 5, id % 7, id % 11, id % 13, id % 17))
	);
	return;
}

# Fill the hash table with long keys.
sub test_many_partitions
{
	my $explain = pretend_rows(2e9) . q(
		SET work_mem = '33MB'; SET hash_mem_multiplier = 1; SET enable_sort = off;
		EXPLAIN (ANALYZE, TIMING OFF)
		SELECT repeat(t, 30) FROM items WHERE watch_memory() GROUP BY 1);
	my $log_start = -s $node->logfile;
	my ($plan, %plans) =
	  check_memory($node, 'many partitions',
		"RESET log_temp_files; $explain");
	my ($partitions) = $plan =~ /Planned Partitions: (\d+)/;

	cmp_ok(
		$partitions,
		$block > 8192 ? '>=' : '==',
		$block > 8192 ? 512  : 1024,
		'there were many partitions');

	# EXPLAIN must own up to the frame buffers, and show the space really used.
	my $figures = qr/Memory Usage: (\d+)kB  Disk Usage: (\d+)kB/;
	my ($plain_memory) = $plan =~ $figures;
	foreach my $method (sort keys %plans)
	{
		my ($memory, $disk) = $plans{$method} =~ $figures;
		my $size = $disk * 1024;

		cmp_ok($memory, '>', $plain_memory,
			"$method: EXPLAIN's memory usage");
		ok( ( grep { $size == int(($_ + $block - 1) / $block) * $block }
				  slurp_file($node->logfile, $log_start) =~ /temporary file: .*, size (\d+)/g),
			"$method: EXPLAIN's disk usage");
	}
	return;
}

# A stored result that is complete has no more use for its write buffers.
sub test_idle_tuplestores
{
	my ($method) = @_;
	my $probe = 'SELECT bytes_encoded() AS bytes, frames_encoded() AS frames \gset
		SELECT FROM (SELECT t, count(*) OVER () FROM items) w WHERE w IS NULL;
		SELECT (bytes_encoded() - :bytes) / (frames_encoded() - :frames)';
	my $query = "SELECT repeat(t, $block / 1024) FROM items LIMIT 1000";
	my %stores = (
		'held cursors' => join('',
			map { "DECLARE c$_ CURSOR WITH HOLD FOR $query;" } 1 .. 200),
		'windows' =>
		  open_cursors(200, "SELECT *, count(*) OVER () FROM ($query) q", 1));

	cmp_ok(with_method($node, $method, "SET log_temp_files = -1; $stores{$_} $probe"),
		'>', 3 * $block, "$method: full frames beside 200 $_")
	  foreach sort keys %stores;
	return;
}

# EXPLAIN's sizes must be those of the files.
sub test_explained_sizes
{
	my ($method) = @_;
	my $explain = sub {
		my $log_start = -s $node->logfile;
		my $plan = with_method($node, $method, $_[0]);
		my $size = 0;

		$size += $_ for slurp_file($node->logfile, $log_start) =~ /, size (\d+)/g;
		return ($plan, $size);
	};

	my ($plan, $size) = $explain->(
		"SET work_mem = '2MB';
		EXPLAIN ANALYZE WITH c AS MATERIALIZED (TABLE items) TABLE c");
	is( ($plan =~ /Storage: Disk  Maximum Storage: (\d+)kB/)[0],
		int(($size + 1023) / 1024),
		"$method: a file that is smaller than work_mem");

	($plan, $size) = $explain->(
		"SET hash_mem_multiplier = 8; EXPLAIN ANALYZE $scaled_join LIMIT 10");
	cmp_ok($size, '>', 0, "$method: a join that stops early has written");
	is(($plan =~ /stored=(\d+)/)[0], $size, "$method: and EXPLAIN counts just that");
	return;
}

test_hash_join();
test_changing_setting();

# Beside small blocks, a file's kilobyte of bookkeeping is not negligible.
test_memory_of_batches() if $block >= 8192;
test_few_batches();
test_small_batches() if $block >= 8192;
test_least_limit($_) foreach 2000, 3650, 4200, 7300;
test_frames_of_batches(512);
test_frames_of_batches(4096) if large_tests();
test_parallel_hash_join();
test_tuplestore();
test_memory_of_tuplestores();
test_idle_tuplestores($_) foreach compression_methods();
test_explained_sizes($_) foreach compression_methods();
test_many_readers($_) foreach compression_methods();
test_sort();
test_index_build($_)      foreach compression_methods();
test_sort_among_files($_) foreach compression_methods();
test_memory_of_sorts();
test_merge();
test_alternating_tapes($_) foreach compression_methods();
test_hash_aggregation();
test_many_partitions();

done_testing();
