SELECT test_encoder(1);
