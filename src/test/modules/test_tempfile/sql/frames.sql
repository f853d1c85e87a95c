CREATE EXTENSION test_tempfile;

SELECT test_frames(1);

SELECT test_marks(1);

-- The budget is given back, also after an error.
SELECT test_budget(fail => false);
SELECT budget_in_use();
SELECT test_budget(fail => true);
SELECT budget_in_use();
