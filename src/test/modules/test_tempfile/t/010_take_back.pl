
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test taking space back from files that are in use, and the bound on what
# cannot be taken back.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use File::Temp qw(tempdir);
use List::Util qw(min sum);
use PostgreSQL::Test::Utils;
use SpaceChecks;
use TempFileTest;
use Test::More;

my $node = start_node('max_connections = 30');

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

# A held cursor's file outlasts its client by a moment.
sub wait_for_no_files
{
	$node->poll_query_until('postgres', 'SELECT NOT EXISTS (TABLE temp_files)')
	  or die 'timed out waiting for the sessions to end';
	return;
}

# Connections keep a cursor each, on a disk that the best method just fits.
sub test_server
{
	my ($directory, $name) = @_;
	my $query = 'SELECT * FROM visits WHERE id < 15000';
	my $declare = "DECLARE c CURSOR WITH HOLD FOR $query";
	my $count = 20;

	my $space = with_method($node, (compression_methods())[-1],
		"$declare; SELECT temp_bytes_in_use()");
	wait_for_no_files();

	my $filler = leave_free($directory, promised($count * ($space + 4096)));
	my @sessions =
	  map { $node->background_psql('postgres', on_error_stop => 0) } 1 .. $count;
	my @commands = ($declare) x $count;

	$_->query_safe('SET temp_file_compression = auto') foreach @sessions;
	$commands[$_] = "BEGIN; DECLARE c CURSOR FOR
		WITH v AS MATERIALIZED ($query) SELECT * FROM v WHERE (SELECT count(*) FROM v) > 0; MOVE c"
	  foreach $name =~ /transaction/ ? (0 .. 9) : ();

	foreach my $i (0 .. $count - 1)
	{
		$sessions[$i]->query_until(qr/started/, "\\echo started\n$commands[$i];\n");
		$sessions[$i]->query('') unless $name =~ /together/;
	}

	is( sum(map { scalar $_->query("MOVE ALL c;\n\\echo :ROW_COUNT") } @sessions),
		$count * 15000 - ($name =~ /transaction/ ? 10 : 0),
		"$count cursors, $name");
	$_->quit foreach @sessions;
	wait_for_no_files();
	return;
}

test_models();
test_other_file($_) foreach sort keys %cursors;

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

SKIP:
{
	my $directory = small_filesystem()
	  or skip 'PG_TEST_SMALL_FILESYSTEM is not set', 1;
	my $link = $node->data_dir . '/base/pgsql_tmp';

	wait_for_no_files();
	rmdir($link) or die "could not remove $link: $!";
	symlink(tempdir(DIR => $directory, CLEANUP => 1), $link)
	  or die "could not link $link: $!";

	test_server($directory, $_)
	  foreach 'one after another', 'together', 'half of them idle in a transaction';

	# Their share must have come back when they ended.
	my $filler = leave_free($directory, 15 * 1024**2);
	is( with_method(
			$node, 'auto',
			'DECLARE c CURSOR WITH HOLD FOR TABLE visits LIMIT 15000;
			SELECT bytes_taken_back()'),
		0,
		'a cursor may stay as it is');
}

$node->stop;
done_testing();
