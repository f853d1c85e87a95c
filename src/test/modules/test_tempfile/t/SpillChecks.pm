
# Copyright (c) 2026, PostgreSQL Global Development Group

# Checks that apply to every operation that spills to temporary files.

package SpillChecks;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use File::Find;
use List::Util qw(max);
use PostgreSQL::Test::Utils;
use TempFileTest;
use Test::More;

our @EXPORT = qw(
  check_space
  check_growth
  check_repeatable
  check_memory
  check_damage
);

my $turn = 0;

# Run SQL, and return its output and the size of its temporary files.
sub measure_space
{
	my ($node, $name, $sql) = @_;
	my $temp_bytes = q(
		DO 'BEGIN PERFORM pg_stat_force_next_flush(); END';
		SELECT temp_bytes FROM pg_stat_database WHERE datname = 'postgres';);
	my $log_start = -s $node->logfile;

	my @output =
	  split(/\n/,
		$node->safe_psql('postgres', "$temp_bytes $sql; $temp_bytes"));
	my $size = pop(@output) - shift(@output);

	my $logged = 0;
	$logged += $_
	  for slurp_file($node->logfile, $log_start) =~
	  /temporary file: path .*, size (\d+)/g;
	is($logged, $size, "$name: log_temp_files agrees with temp_bytes");

	return (join("\n", @output), $size);
}

# Check that compression halves the space that SQL needs, and lets it through
# a temp_file_limit that stops it otherwise.  $counted is the fraction of the
# files that count against the limit at any one time, by default all.
sub check_space
{
	my ($node, $name, $sql, $counted) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$sql = "SET temp_file_compression = %s; SET temp_file_limit = %d; "
	  . ($sql =~ s/%/%%/gr);
	my $exceeds = sub {
		my (undef, undef, $stderr) =
		  $node->psql('postgres', sprintf($sql, @_));
		return $stderr =~ /exceeds "temp_file_limit"/;
	};

	my ($expected, $raw) =
	  measure_space($node, "$name, none", sprintf($sql, 'none', -1));
	$counted //= 1;
	my $limit = 0.6 * $counted * $raw / 1024;
	cmp_ok($raw, '>', 1_000_000, "$name: spills");

	my %limits = (none => $limit);

	foreach my $method (compression_methods())
	{
		my ($result, $stored) = measure_space(
			$node,
			"$name, $method",
			sprintf($sql, $method, $limit));

		is($result, $expected, "$name, $method: same result within limit");
		cmp_ok($stored, '<=', $raw / 2, "$name, $method: takes less space");
		$limits{$method} = 0.6 * $counted * $stored / 1024;
	}

	# These come last, and are followed by a restart, because there is no
	# telling when a failed session reports its statistics.
	ok($exceeds->($_, $limits{$_}),
		"$name, $_: limit applies to stored bytes")
	  for sort keys %limits;
	$node->restart;
	return;
}

# Check that SQL, which spills incompressible rows, needs hardly any additional
# space.
sub check_growth
{
	my ($node, $name, $sql) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	my ($expected, $raw) = measure_space($node, "$name, none", $sql);
	cmp_ok($raw, '>', 4_000_000, "$name: noise spills");

	foreach my $method (compression_methods())
	{
		my ($result, $stored) = measure_space(
			$node,
			"$name, $method",
			"SET temp_file_compression = $method; $sql");

		is($result, $expected, "$name, $method: same noise");
		cmp_ok(
			$stored, '<=',
			max_growth($node) * $raw,
			"$name, $method: noise hardly grows");
	}
	return;
}

# Check that a query stores as many bytes in a new session as after other
# spills, of rows that have the same length.
sub check_repeatable
{
	my ($node, $name, $query) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	my $measure = "SELECT bytes_stored() AS before \\gset
		SELECT FROM ($query OFFSET 0) q WHERE q IS NULL;
		SELECT bytes_stored() - :before;";

	foreach my $method (compression_methods())
	{
		my ($first, $second) = split(
			/\n/,
			with_method(
				$node, $method, "$measure
				WITH items AS NOT MATERIALIZED
					(SELECT id, k, encode(random_bytes(id, 64), 'hex') AS t FROM items)
				SELECT FROM ($query OFFSET 0) q WHERE q IS NULL;
				$measure"));

		ok($first > 0 && $second == $first, "$name, $method: same bytes")
		  or diag("$first bytes, then $second");
	}
	return;
}

# Check the memory that SQL needs.  It must call watch_memory() as it goes, or
# leave its cursors open.  Returns its output without compression, followed by
# pairs of a method and the output with that.
sub check_memory
{
	my ($node, $name, $sql) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	my $measure = sub {
		my $output = $node->safe_psql(
			'postgres',
			"SET temp_file_compression = $_[0]; SET log_temp_files = -1;
			 $sql; SELECT frames_encoded(), peak_memory()");
		return $output =~ /(.*?)(\d+)\|(\d+)\z/s;
	};
	my ($output, undef, $plain) = $measure->('none');
	my $slack = 512 * max(block_size($node), 8192);
	my @methods = compression_methods();
	my %outputs;

	# Memory contexts see little of the method, so they can take turns.
	@methods = $methods[ $turn++ % @methods ] unless large_tests();

	foreach my $method (@methods)
	{
		($outputs{$method}, my $frames, my $peak) = $measure->($method);

		ok($frames > 0 && $peak > 0 && $peak <= 1.25 * $plain + $slack,
			"$name, $method: memory")
		  or diag("$frames frames; $peak bytes, against $plain without");
	}
	return ($output, %outputs);
}

sub temp_files
{
	my ($node) = @_;
	my @files;

	find(
		sub { push @files, $File::Find::name if -f },
		$node->data_dir . '/base/pgsql_tmp');
	return @files;
}

# Ways to damage the contents of a file.
my %damage = (
	'flipped bits' => sub {
		for (my $i = 500; $i < length; $i += 1000) { vec($_, $i, 8) ^= 4; }
	},
	'zeroes' => sub { tr/\0/\0/c },
	'truncation' => sub { $_ = substr($_, 0, length() / 10) },
	'no data' => sub { $_ = '' });

# Check that damage to a query's temporary files, done as it returns its first
# row, is an error that names the file.
sub check_damage
{
	my ($node, $name, $query) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	my $blocker = $node->background_psql('postgres');
	my $victim = $node->background_psql('postgres', on_error_stop => 0);

	foreach my $method (compression_methods())
	{
		foreach my $kind (sort keys %damage)
		{
			$blocker->query_safe('SELECT pg_advisory_lock(1)');
			$victim->query_until(
				qr/started/, qq(
				SET temp_file_compression = $method;
				\\echo started
				SELECT count(pg_advisory_xact_lock_shared(1)), max(q::text)
				FROM ($query OFFSET 0) q;
				));
			$node->poll_query_until('postgres',
				'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted')
			  or die 'the query did not get to its first row';

			foreach my $path (temp_files($node))
			{
				open(my $fh, '+<:raw', $path) or die "open $path: $!";
				local $_ = do { local $/; <$fh> };
				$damage{$kind}->();
				seek($fh, 0, 0) or die "seek $path: $!";
				print $fh $_;
				truncate($fh, length) or die "truncate $path: $!";
				close($fh) or die "close $path: $!";
			}

			$blocker->query_safe('SELECT pg_advisory_unlock(1)');
			like(
				scalar $victim->query('\echo :SQLSTATE :LAST_ERROR_MESSAGE'),
				qr/^XX001 invalid data in temporary file ".*pgsql_tmp.*" near offset \d+/,
				"$name, $method: $kind");
			$victim->{stderr} = '';
		}
	}
	is(scalar temp_files($node), 0, "$name: no files are left");

	$blocker->quit;
	$victim->quit;
	return;
}

1;
