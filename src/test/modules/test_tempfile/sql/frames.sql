CREATE EXTENSION test_tempfile;

SELECT test_frames(1);

-- Each call needs the allowance that the one before has given back.
SELECT test_frame_reservations(fail => false);
SELECT test_frame_reservations(fail => true);
SELECT test_frame_reservations(fail => false);
