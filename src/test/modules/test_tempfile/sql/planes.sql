SELECT test_planes(1);
