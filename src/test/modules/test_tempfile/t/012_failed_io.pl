
# Copyright (c) 2026, PostgreSQL Global Development Group

# Make the reads and writes of compressed temporary files fail, or fall short.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use TempFileTest;
use Test::More;
use Workloads;

plan skip_all => 'Injection points not supported by this build'
  unless ($ENV{enable_injection_points} // '') eq 'yes';

my $node = start_node('log_temp_files = -1');
my @methods = (compression_methods(), 'auto');
my @workloads = create_workloads($node);

my $io_error = qr/^58030 could not (read|write to) file ".*pgsql_tmp.*"/;
my %errors = (
	eio => $io_error,
	partial => $io_error,

	# Writing nothing means that the disk is full, and reading nothing that
	# the file is shorter than it should be.
	nothing =>
	  qr/^(53100 could not write to|XX001 invalid data in) .*pgsql_tmp/);

# Returns the outcomes of the cases in which the fault struck.
sub run_faults
{
	my ($workload, $method, $kind, $cases, $options) = @_;

	return run_workload(
		$node, $workload, $method, "
		SELECT outcome FROM attempt_with_faults(:'command', :'expected',
			'{$kind}', $cases @{[ $options // '' ]})
		WHERE struck OR outcome <> 'right rows'");
}

# $cases can be NULL, to fail each transfer in turn.  That takes in the first
# frame, directories and footers, and the rewinding and freezing of tapes.
sub test_failure
{
	my ($method, $workload, $kind, $cases, $options) = @_;
	my $name = "$method: $workload->{name}, $kind";

	my @outcomes = run_faults($workload, $method, $kind, $cases, $options);
	my $errors = check_outcomes($name, $errors{$kind}, @outcomes);

	note("$name: $errors errors in " . @outcomes . ' cases');
	is($errors, scalar @outcomes, "$name: every failure is reported");
	return;
}

sub test_short_transfers
{
	my ($method, $workload, $cases, $options) = @_;
	my @outcomes = run_faults($workload, $method, 'short', $cases, $options);

	like(
		join(',', @outcomes),
		qr/^right rows(,right rows)*$/,
		"$method: $workload->{name}, short transfers are completed");
	return;
}

# A read can fail in the middle of a tuple, and leave the position unknown.
sub test_use_after_error
{
	my ($method) = @_;

	my (undef, undef, $stderr) = $node->psql(
		'postgres', "SET temp_file_compression = $method;
		DECLARE c SCROLL CURSOR WITH HOLD FOR TABLE items;
		DO \$\$
		DECLARE
			c refcursor := 'c';
		BEGIN
			PERFORM fault_attach('eio', 2);
			BEGIN
				MOVE FORWARD ALL FROM c;
			EXCEPTION WHEN io_error THEN
				RAISE NOTICE 'caught';
			END;
			PERFORM fault_detach();
			MOVE FIRST FROM c;
		END
		\$\$");
	like(
		$stderr,
		qr/NOTICE:  caught.*ERROR:  portal "c" cannot be run/s,
		"$method: held cursor after a failed read");

	(undef, undef, $stderr) = $node->psql(
		'postgres', "SET temp_file_compression = $method;
		INSERT INTO watched TABLE items");
	like(
		$stderr,
		qr/NOTICE:  caught.*ERROR:  cannot use temporary file after an earlier error/s,
		"$method: transition table after a failed read");
	return;
}

$node->safe_psql(
	'postgres', q(
	CREATE TABLE watched (LIKE items);
	CREATE FUNCTION read_twice() RETURNS trigger LANGUAGE plpgsql AS
	$$
	BEGIN
		PERFORM fault_attach('eio', 2);
		BEGIN
			PERFORM count(*) FROM new_rows;
		EXCEPTION WHEN io_error THEN
			RAISE NOTICE 'caught';
		END;
		PERFORM fault_detach();
		PERFORM count(*) FROM new_rows;
		RETURN NULL;
	END
	$$;
	CREATE TRIGGER read_twice AFTER INSERT ON watched
		REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION read_twice()));

foreach my $method (@methods)
{
	foreach my $workload (@workloads)
	{
		foreach my $kind (sort keys %errors)
		{
			my $cases = large_tests() ? 10 : 2;

			# Fail every transfer once, except where that would be slow.
			$cases = 'NULL'
			  if $kind eq 'eio'
			  && $method eq $methods[0]
			  && $workload->{name} !~ /directories/
			  && (large_tests() || !$workload->{workers});
			test_failure($method, $workload, $kind, $cases);
		}
		test_short_transfers($method, $workload, large_tests() ? 4 : 1);
	}
	test_use_after_error($method);
}

SKIP:
{
	skip 'test tempfile_large not enabled in PG_TEST_EXTRA', 1
	  unless large_tests();

	# A frame that straddles two segments is written and read in two parts.
	my $workload = segment_workload();

	test_failure($methods[0], $workload, $_, 'NULL', ', segment_ends => true')
	  foreach qw(eio nothing);
	test_short_transfers($methods[0], $workload, 2, ', segment_ends => true');
}

ok(!$node->log_contains(qr/WARNING/), 'there were no warnings');

done_testing();
