
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test taking space back from files that are in use.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(min sum);
use TempFileTest;
use Test::More;

my $node = start_node('');

# Rows that are not worth compressing for time, but shrink to about a third
$node->safe_psql(
	'postgres', q(
	CREATE TABLE visits AS
		SELECT id, k, left(t, 32) || ' came from page ' || k % 97 ||
			' and went on to page ' || k % 89 AS t FROM items;
	ANALYZE visits;

	CREATE FUNCTION sum_up(c refcursor) RETURNS text LANGUAGE plpgsql AS
	$$
	DECLARE
		r record;
		checksum int8 := 0;
	BEGIN
		MOVE ABSOLUTE 0 FROM c;
		LOOP
			FETCH c INTO r;
			EXIT WHEN NOT FOUND;
			checksum := hashtextextended(r::text, checksum);
		END LOOP;
		RETURN checksum;
	EXCEPTION WHEN data_corrupted THEN
		RETURN 'damaged';
	END
	$$;

	-- Spill a little, under a limit that open files have used up.
	CREATE FUNCTION crowd(fault text DEFAULT NULL, transfer int DEFAULT 0)
		RETURNS text LANGUAGE plpgsql SET temp_file_limit = -1 AS
	$$
	DECLARE
		outcome text := 'done';
	BEGIN
		PERFORM set_config('temp_file_limit', (temp_bytes_in_use() / 1024)::text, true);
		PERFORM fault_attach(fault, transfer);
		BEGIN
			PERFORM count(*) FROM generate_series(1, 20000);
		EXCEPTION WHEN query_canceled OR OTHERS THEN
			outcome := SQLSTATE;
		END;
		IF fault IS NOT NULL THEN
			PERFORM fault_detach();
		END IF;
		RETURN outcome;
	END
	$$));

my %cursors = (
	'held cursor' => 'DECLARE c SCROLL CURSOR WITH HOLD FOR TABLE visits',
	'frozen tape' =>
	  'BEGIN; DECLARE c SCROLL CURSOR FOR TABLE visits ORDER BY k');

# The functions raise an error if they differ from their models.  Between their
# steps, space is taken back, and often that is canceled halfway.
sub test_models
{
	my $seeds = large_tests() ? 40 : 6;
	my $interrupt =
	  injection_points() ? "SELECT fault_attach('interrupts', 0) \\gset" : '';
	my $restore = injection_points() ? 'SELECT fault_detach() \gset' : '';

	foreach my $call (
		'test_buffile_private(seed, 2000000, seed & 1 > 0)',
		'test_buffile_shared(seed, 1000000, seed % 2 * 3001)',
		'test_tuplestore(seed, (ARRAY[1, 3, 40])[seed % 3 + 1], seed & 1 > 0, seed & 2 > 0)',
		'test_tapes(seed, seed & 1 > 0, seed & 2 > 0)')
	{
		my ($taken, $stopped, $left) = split(
			/\|/,
			with_method(
				$node, 'auto', "SET log_temp_files = -1; $interrupt
				SELECT take_back_at_random(1) \\gset
				SELECT count($call) FROM generate_series(1, $seeds) seed \\gset
				$restore
				SELECT bytes_taken_back(), take_back_at_random(0), budget_in_use()"));

		cmp_ok($taken, '>', 100_000, "$call: space was taken back");
		cmp_ok($stopped, '>', $seeds, "$call: that was often canceled")
		  if injection_points();
		is($left, 'f', "$call: nothing is left");
	}
	return;
}

# One query takes space back from another's file, and EXPLAIN says so.
sub test_other_file
{
	my ($name) = @_;
	my $output = with_method(
		$node, 'auto', "$cursors{$name};
		SELECT sum_up('c'), temp_bytes_in_use(); MOVE ABSOLUTE 5000 c;
		EXPLAIN ANALYZE SELECT crowd();
		SELECT sum_up('c'), temp_bytes_in_use(), bytes_taken_back()");
	my ($sum, $before) = $output =~ /\A(.*)\|(\d+)$/m;
	my ($sum_again, $after, $taken) = $output =~ /^(.*)\|(\d+)\|(\d+)\z/m;

	is($sum_again, $sum, "$name: same rows");
	cmp_ok($after, '<', $before / 2, "$name: the file shrank");
	cmp_ok($taken, '>', $before / 2, "$name: that was counted");
	like($output, qr/Temp Space Taken Back: bytes=$taken$/m, "$name: and shown");
	return;
}

# Have a fault strike while that is going on.  Only a write that stops halfway
# may spoil the file.
sub test_fault
{
	my ($name, $fault, $sqlstate) = @_;
	my $step = large_tests() ? 3 : 29;
	my $expected = $node->safe_psql('postgres', "$cursors{$name}; SELECT sum_up('c')");
	my @unexpected;

	# Larger frames make for fewer transfers.
	my $transfers = 90 * min(1, 8192 / block_size($node));

	for (my $transfer = 1; $transfer < $transfers; $transfer += $step)
	{
		my ($outcome, $sum, $again, $sum_again) = split(
			/\n/,
			with_method(
				$node, 'auto', "$cursors{$name}; MOVE 5000 c;
				SELECT crowd('$fault', $transfer); SELECT sum_up('c');
				@{[ $fault eq 'partial' ? '' : q(SELECT crowd(); SELECT sum_up('c')) ]}"));

		push @unexpected, "$transfer: $outcome, $sum"
		  unless $outcome =~ $sqlstate
		  && ($sum eq $expected || ($fault eq 'partial' && $sum eq 'damaged'));
		push @unexpected, "$transfer, then: $again, $sum_again"
		  if $fault ne 'partial' && $sum_again ne $expected;
		push @unexpected, "$transfer: not resumed"
		  if $fault eq 'cancel' && $again ne 'done';
	}

	is_deeply(\@unexpected, [], "$name: $fault");
	return;
}

# A file that is not compressed, or has a fixed method, asks for room as well.
sub test_other_method
{
	my ($method) = @_;

	like(
		with_method(
			$node, 'auto', "$cursors{'held cursor'};
			SET temp_file_compression = $method; SELECT crowd(), bytes_taken_back()"),
		qr/^done\|[1-9]/,
		"$method: makes auto take back");
	return;
}

# A file is said to be as large as it has been.
sub test_figures
{
	my (undef, $plan, $log) = $node->psql(
		'postgres', "SET temp_file_compression = auto; SET work_mem = '1MB';
		SET temp_file_limit = '2300kB'; SET client_min_messages = log;
		EXPLAIN ANALYZE (TABLE visits ORDER BY k) UNION ALL (TABLE visits ORDER BY id DESC)");
	my @shown = $plan =~ /Disk: (\d+)kB/g;
	my @logged = $log =~ /, size (\d+)/g;

	like($plan, qr/Reasons: .*temp_file_limit\n.*Taken Back/, 'EXPLAIN says why');
	cmp_ok($shown[0], '>', 1500, 'a sort that has given way shows its size');
	cmp_ok($logged[0], '>', 1500 * 1024, 'and is logged with it');
	return;
}

# So is a shared file in the statistics, though the log has its final size.
sub test_shared_figures
{
	my $temp_bytes = "SELECT pg_stat_force_next_flush() \\gset
		SELECT temp_bytes FROM pg_stat_database WHERE datname = 'postgres'";

	$node->restart;
	my (undef, $counted, $log) = $node->psql(
		'postgres', "$temp_bytes \\gset
		SET temp_file_compression = auto; SET maintenance_work_mem = '1MB';
		BEGIN; ALTER TABLE visits SET (parallel_workers = 1);
		SET LOCAL temp_file_limit = '1MB'; SET LOCAL client_min_messages = log;
		CREATE INDEX ON visits (id, substr(t, 33), substr(t, 34)); ROLLBACK;
		@{[ $temp_bytes =~ s/temp_bytes/temp_bytes - :temp_bytes/r ]}");
	my @logged = $log =~ /fileset.*, size (\d+)/g;

	is(scalar @logged, 2, 'a parallel sort has shared files');
	cmp_ok($counted, '>', sum(@logged) + 100_000, 'their peaks are counted');
	return;
}

# The best codec is for when the fast one is not enough.
sub test_codecs
{
	my ($fast, $best) = (compression_methods())[ 0, -1 ];
	my $spill = "DECLARE c CURSOR WITH HOLD FOR
		SELECT repeat(' ', 500) || encode(random_bytes(id, 200 + id % 50), 'hex') FROM items WHERE id < 5000;
		SELECT temp_bytes_in_use()";
	my %sizes = map { $_ => with_method($node, $_, $spill) } $fast, $best;
	my $with_limit = sub {
		with_method($node, 'auto', sprintf('SET temp_file_limit = %d; %s', $_[0] / 1024, $spill));
	};

	cmp_ok($sizes{$best}, '<', 0.8 * $sizes{$fast}, 'the codecs differ');
	cmp_ok($with_limit->(1.3 * $sizes{$fast}), '>', 0.97 * $sizes{$fast}, 'the fast codec is enough');
	cmp_ok($with_limit->(0.95 * $sizes{$fast}), '>', 1.2 * $sizes{$best}, 'a part needs the best');
	cmp_ok($with_limit->(1.05 * $sizes{$best}), '<', 1.05 * $sizes{$best}, 'all of it does');
	return;
}

# Where interrupts are held off, a spill may shrink only itself.
sub test_holdoff
{
	my $sort = "SELECT count(*) FROM (TABLE visits ORDER BY k OFFSET 0) s WHERE t > ''";
	my ($needed) =
	  with_method($node, (compression_methods())[0], "EXPLAIN ANALYZE $sort") =~ /Disk: (\d+)kB/;
	my $output = with_method(
		$node, 'auto', "$cursors{'held cursor'};
		SELECT temp_bytes_in_use();
		SELECT without_interrupts('SELECT crowd()'), temp_bytes_in_use();
		SELECT set_config('temp_file_limit', (temp_bytes_in_use() / 1024 + 1.2 * $needed)::int::text, false) \\gset
		SELECT without_interrupts(\$\$$sort\$\$) <> '',
			temp_bytes_in_use(), bytes_taken_back() > 0");

	like($output, qr/\A(\d+)\n53400\|\1\nt\|\1\|t\z/, 'no other file is touched under a lock');
	return;
}

# Damage in a file is an error of its reader alone, wherever it is.
sub test_damage
{
	my ($name, $offset) = @_;
	my $session = $node->background_psql('postgres');

	$session->query_safe("SET temp_file_compression = auto; $cursors{$name}; MOVE c");

	my $pid = $session->query_safe('SELECT pg_backend_pid()');
	my ($path) = glob($node->data_dir . "/base/pgsql_tmp/pgsql_tmp$pid.*");

	# A merge leaves free blocks, so spoil several places.
	open(my $file, '+<:raw', $path) or die "could not open $path: $!";
	for (; $offset < -s $file; $offset += 262144)
	{
		seek($file, $offset, 0) or die "could not seek in $path: $!";
		print $file 'spoilt by a test';
	}
	close($file) or die "could not write $path: $!";

	is($session->query_safe("SELECT crowd(); SELECT sum_up('c')"),
		"done\ndamaged", "$name: damage at $_[1]");
	$session->quit;
	return;
}

# A file can lose a whole segment.
sub test_segments
{
	my ($name) = @_;
	my $rows = "SELECT k, encode(random_bytes(k, 3000), 'hex') || repeat(' ', 2000) FROM generate_series(1, 150000) k";
	my $cursor = $cursors{$name} =~ s/TABLE visits/$rows/r =~ s/BY k/BY -k/r;
	my ($before, $sum, undef, $after, $sum_again) = split(
		/\n/,
		with_method(
			$node, 'auto', "SET work_mem = '32MB'; $cursor; MOVE c;
			SELECT temp_bytes_in_use(); SELECT sum_up('c'); SET work_mem = 64;
			SELECT crowd(); SELECT temp_bytes_in_use(); SELECT sum_up('c')"));

  SKIP:
	{
		skip 'the disk is so slow that the file was compressed at once', 2 if $before <= 1024**3;

		cmp_ok($after, '<', 1024**3, "$name: the second segment is given back");
		is($sum_again, $sum, "$name: same rows without it");
	}
	return;
}

test_models();
test_other_file($_) foreach sort keys %cursors;
test_other_method($_) foreach 'none', compression_methods();
test_codecs() if compression_methods() > 1;
test_segments($_) foreach grep { large_tests() } sort keys %cursors;
test_holdoff();
test_figures();
test_shared_figures();
foreach my $name (sort keys %cursors)
{
	test_damage($name, $_) foreach 0, 100_000;
}

SKIP:
{
	skip 'Injection points not supported by this build', 1
	  unless injection_points();

	foreach my $name (sort keys %cursors)
	{
		test_fault($name, 'cancel', qr/57014/);
		test_fault($name, $_, qr/58030/) foreach qw(eio partial);
		test_fault($name, 'full', qr/53100/);
	}
}

$node->stop;
done_testing();
