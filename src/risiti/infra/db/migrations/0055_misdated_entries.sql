-- An entry that took its day from a clock that was ahead can be moved back, but never into a closed month or out of one.

CREATE FUNCTION refuse_redating() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.day >= OLD.day OR EXISTS (SELECT FROM closings WHERE tenant_id = OLD.tenant_id AND open_from > NEW.day) THEN
        RAISE EXCEPTION 'an entry moves only to an earlier day that is open';
    END IF;
    RETURN NEW;
END $$;

DROP TRIGGER append_only ON entry_days;
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON entry_days EXECUTE FUNCTION refuse_change();
CREATE TRIGGER only_back_to_an_open_day BEFORE UPDATE OF day ON entry_days FOR EACH ROW EXECUTE FUNCTION refuse_redating();
