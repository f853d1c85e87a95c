
# Copyright (c) 2026, PostgreSQL Global Development Group

# Damage compressed temporary files on disk while they are in use, one read or
# write at a time.  The result must be an error that says where, or, if the
# damaged bytes are never needed, the right rows.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(sum);
use TempFileTest;
use Test::More;
use Workloads;

plan skip_all => 'Injection points not supported by this build'
  unless injection_points();

my $node = start_node('log_temp_files = -1');
my @methods = all_methods();
my @workloads = create_workloads($node);

# See BufFileFaultKind in test_faults.c.
my @kinds = (
	'header bit',
	'any bit',
	'trailer bit',
	'zeroes',
	'misplace',
	'cut before',
	'cut within',
	'cut all');
my $damaged =
  qr/^XX001 invalid data in temporary file ".*pgsql_tmp.*" near offset \d+$/;

my $seed = 0;
my (%cases, %errors);

# Returns the errors that were raised.
sub test_damage
{
	my ($method, $workload, $kinds, $cases, $segment_ends) = @_;
	my $name = "$method: $workload->{name}";
	my $list = join(',', @$kinds);
	my @outcomes;

	$name .= ", $list" if @$kinds == 1;
	$segment_ends //= 'false';
	$seed++;

	my @lines = run_workload(
		$node, $workload, $method, "
		SELECT kind, outcome FROM attempt_with_faults(:'command', :'expected',
			'{$list}', $cases, $seed, $segment_ends);
		SELECT sum(total_bytes) FROM pg_backend_memory_contexts");

	# The buffer that frames are read into is never made smaller.
	cmp_ok(pop @lines, '<', 16 * 1024**2, "$name: no large allocation");

	foreach my $line (@lines)
	{
		my ($kind, $outcome) = split(/\|/, $line, 2);

		push @outcomes, $outcome;
		$cases{$kind}++;
		$errors{$kind}++ if $outcome =~ $damaged;
	}

	my $errors = check_outcomes($name, $damaged, @outcomes);
	note("$name: $errors errors in " . @outcomes . ' cases');

	return grep { /$damaged/ } @outcomes;
}

# Raw frames are written one at a time and are all of one size, so we know where
# each of them is.
sub test_location
{
	my ($workload) = grep { $_->{name} =~ /raw frames/ } @workloads;

	my ($pid, $frame_size, @outcomes) = run_workload(
		$node, $workload, $methods[0], "
		SELECT pg_backend_pid();
		SELECT 4 * current_setting('block_size')::int;" . join(
			'',
			map {
				"DO 'BEGIN PERFORM fault_attach(''any bit'', $_); END';
				SELECT attempt(:'command', :'expected');
				DO 'BEGIN PERFORM fault_detach(); END';"
			} 1 .. 3));

	foreach my $frame (0 .. 2)
	{
		my $offset = $frame * $frame_size;

		like(
			$outcomes[$frame],
			qr/pgsql_tmp$pid\.\d+" near offset $offset$/,
			"the error locates frame $frame");
	}
	return;
}

sub test_worker_files
{
	my ($workload) = grep { $_->{command} =~ /test_worker_tapes/ } @workloads;

	# Have a worker's file all but vanish at each moment, including the one
	# between its last use by the worker and its import by the leader.
	test_damage($methods[0], $workload, ['cut all'], 'NULL');

	# With empty tapes, whatever is damaged is a directory or its footer.  Both
	# workers' directories are needed after they have been written.
	$workload = {
		%$workload,
		name => 'tape directories',
		command => 'SELECT test_worker_tapes(1, empty => true)'
	};
	foreach my $kind (grep { /bit|cut/ } @kinds)
	{
		my @errors = test_damage($methods[0], $workload, [$kind], 'NULL');

		cmp_ok(scalar @errors, '>=', 2, "tape directories: $kind is noticed");
	}
	return;
}

test_location();

# The number of times that each kind is tried, for each method and workload
my $rounds = large_tests() ? int(132 / @methods) : 3;

foreach my $workload (@workloads)
{
	my $cases =
	  @kinds * ($workload->{workers} ? 1 + int($rounds / 8) : $rounds);

	foreach my $method (@methods)
	{
		my @errors = test_damage($method, $workload, \@kinds, $cases);

		# If the number of transfers varies, the chosen ones may never come.
		my $varies = $workload->{workers} || $method eq 'auto';

		cmp_ok(
			scalar @errors,
			'>=',
			$varies ? 1 : $cases / 4,
			"$method: $workload->{name}: the damage mattered");
	}
}

test_worker_files();

SKIP:
{
	skip 'test tempfile_large not enabled in PG_TEST_EXTRA', 1
	  unless large_tests();

	# Damage the frames on either side of the boundary.
	foreach my $kind ('any bit', 'cut before')
	{
		my @errors =
		  test_damage($methods[0], segment_workload(), [$kind], 'NULL',
			'true');

		cmp_ok(scalar @errors,
			'>=', 2, "$kind on either side of a segment boundary");
	}
	cmp_ok(sum(values %cases), '>=', 10_000, 'there were enough cases');
}

foreach my $kind (sort keys %cases)
{
	my $errors = $errors{$kind} // 0;

	note("$kind: $errors errors in $cases{$kind} cases");
	cmp_ok($errors, '>', $cases{$kind} / 5, "$kind: a good share are errors");
}
note(   'in all: '
	  . sum(values %errors)
	  . ' errors in '
	  . sum(values %cases)
	  . ' cases');

ok(!$node->log_contains(qr/WARNING/), 'there were no warnings');

done_testing();
