-- The role that the service connects as. It owns its tables, and has no other power. Safe to run again.
DO $$
DECLARE
    name text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'service') THEN
        CREATE ROLE service LOGIN;
    END IF;
    GRANT USAGE, CREATE ON SCHEMA public TO service;
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tableowner <> 'service' LOOP
        EXECUTE format('ALTER TABLE %I OWNER TO service', name);
    END LOOP;
END $$;
