
# Copyright (c) 2026, PostgreSQL Global Development Group

# Support for testing what temp_file_compression = auto promises about space.

package SpaceChecks;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use File::Temp;
use List::Util qw(any);
use TempFileTest;

our @EXPORT = qw(
  promised
  least_space
  leave_free
);

my $megabyte = 1024**2;

# The space in which "auto" must complete what a fixed method does in $space.
sub promised
{
	my ($space) = @_;

	return int(1.2 * $space + $megabyte);
}

# Find the least space, up to $high, for which $completes->($method, $space) is
# true of some fixed method.
sub least_space
{
	my ($high, $completes) = @_;
	my $low = 0;

	while ($high - $low > $megabyte / 8 + $high / 16)
	{
		my $middle = int(($low + $high) / 2);

		if (any { $completes->($_, $middle) } compression_methods())
		{
			$high = $middle;
		}
		else
		{
			$low = $middle;
		}
	}

	return $high;
}

# Fill a file system until only so much of it is free, and return the filler.
sub leave_free
{
	my ($directory, $size) = @_;
	my $filler = File::Temp->new(DIR => $directory);

	binmode($filler);
	1 while syswrite($filler, "\0" x 65536);
	die "$directory is too small" if -s $filler < $size;
	truncate($filler, (-s $filler) - $size) or die "could not truncate: $!";

	return $filler;
}

1;
