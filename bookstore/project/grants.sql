-- Every role's privileges and row policies. Applied whole after each migrate, as bookstore_owner.
-- It first revokes everything, so a new table is inaccessible until it is named here, and so is
-- a new column for the two assistant roles.

REVOKE ALL ON ALL TABLES IN SCHEMA public
    FROM PUBLIC, bookstore_app, assistant_reader, assistant_writer;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA public FROM PUBLIC;

DO $$
DECLARE old record;
BEGIN
    FOR old IN SELECT policyname, tablename FROM pg_policies WHERE schemaname = 'public' LOOP
        EXECUTE format('DROP POLICY %I ON %I', old.policyname, old.tablename);
    END LOOP;
END $$;


-- bookstore_app: the web, the shop worker and beat -----------------------------------------------

GRANT SELECT, INSERT ON audit_auditentry, audit_seal TO bookstore_app;
-- The sealer reads the last allocated id.
GRANT SELECT ON SEQUENCE audit_auditentry_id_seq TO bookstore_app;

-- The record of money is never deleted.
GRANT SELECT, INSERT, UPDATE ON
    bookstore_order, bookstore_refund, bookstore_review, bookstore_conflict,
    bookstore_erasedcustomer, bookstore_addresschange
TO bookstore_app;

-- Only guests are deleted from bookstore_customer. Foreign keys protect a customer with orders.
GRANT SELECT, INSERT, UPDATE, DELETE ON
    bookstore_customer,
    bookstore_orderline, bookstore_approval, bookstore_returnline, bookstore_customertoken,
    bookstore_signinlink, bookstore_shopevent, bookstore_delivery, bookstore_orderimport,
    bookstore_mail, bookstore_shipment, bookstore_photo, bookstore_product,
    assistant_conversation, assistant_message, assistant_turn, assistant_card,
    assistant_helparticle, assistant_switch, assistant_savedreply, reviews_outcomeday,
    bookstore_shopconnection, bookstore_orderlink, bookstore_refreshrequest,
    reviews_day, bookstore_productterm, bookstore_productword,
    auth_user, auth_user_groups, auth_user_user_permissions, auth_group, auth_group_permissions,
    django_session, django_admin_log,
    otp_totp_totpdevice, otp_static_staticdevice, otp_static_statictoken,
    oauth2_provider_application, oauth2_provider_grant, oauth2_provider_accesstoken,
    oauth2_provider_refreshtoken, oauth2_provider_idtoken, oauth2_provider_devicegrant
TO bookstore_app;

GRANT SELECT ON auth_permission, django_content_type, django_migrations TO bookstore_app;


-- The token --------------------------------------------------------------------------------------

-- The assistant roles cannot read the token table. This returns only the scope of the token in
-- the setting `bookstore.token`. Without a valid token it returns no row, so no policy matches.
-- PL/pgSQL keeps its plan for the session, where an SQL function is planned for every query.
CREATE OR REPLACE FUNCTION live_token()
RETURNS TABLE (customer bigint, conversation uuid, turn uuid)
LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT t.customer_id::bigint, t.conversation, t.turn
    FROM public.bookstore_customertoken t
    WHERE digest = encode(sha256(convert_to(current_setting('bookstore.token', true), 'UTF8')), 'hex')
      AND expires_at > statement_timestamp();
END $$;
REVOKE ALL ON FUNCTION live_token FROM PUBLIC;
GRANT EXECUTE ON FUNCTION live_token TO assistant_reader, assistant_writer;

DO $$
DECLARE name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'bookstore_order', 'bookstore_orderline', 'bookstore_refund', 'assistant_turn',
        'assistant_card', 'assistant_helparticle', 'assistant_switch', 'audit_auditentry',
        'bookstore_addresschange', 'bookstore_shipment', 'bookstore_review'
    ] LOOP
        EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY', name);
        EXECUTE format('CREATE POLICY app ON %I TO bookstore_app USING (true)', name);
    END LOOP;
END $$;


-- assistant_reader: one customer's orders, with no address, e-mail or payment detail -------------

GRANT SELECT (
    id, customer_id, number, status, currency, total, paid, refunded_elsewhere, placed_at,
    delivered_at, tracking, imported_at, shipping_total, doubts, restored_at, has_country,
    invoice_url, is_remainder_cancelled
) ON bookstore_order TO assistant_reader;
CREATE POLICY reader ON bookstore_order FOR SELECT TO assistant_reader
    USING (customer_id = (SELECT customer FROM live_token()));

GRANT SELECT (
    id, order_id, title, quantity, total, returned, sku, author, type, release_date, cancelled,
    refunded_quantity
) ON bookstore_orderline TO assistant_reader;
-- The sub-select is itself under the policy on orders.
CREATE POLICY reader ON bookstore_orderline FOR SELECT TO assistant_reader
    USING (EXISTS (SELECT FROM bookstore_order WHERE bookstore_order.id = order_id));

GRANT SELECT (
    id, order_id, carrier, tracking_number, tracking_url, shipped_at, expected_at, delivered_at, copies
) ON bookstore_shipment TO assistant_reader;
CREATE POLICY reader ON bookstore_shipment FOR SELECT TO assistant_reader
    USING (EXISTS (SELECT FROM bookstore_order WHERE bookstore_order.id = order_id));

GRANT SELECT (id, order_id, customer_id, kind, status, created_at)
    ON bookstore_review TO assistant_reader;
CREATE POLICY reader ON bookstore_review FOR SELECT TO assistant_reader
    USING (customer_id = (SELECT customer FROM live_token()));

GRANT SELECT (order_id, customer_id, review_id, kind, route, status, amount, created_at)
    ON bookstore_refund TO assistant_reader;
CREATE POLICY reader ON bookstore_refund FOR SELECT TO assistant_reader
    USING (customer_id = (SELECT customer FROM live_token()));

GRANT SELECT (customer_id, review_id, created_at) ON bookstore_addresschange TO assistant_reader;
CREATE POLICY reader ON bookstore_addresschange FOR SELECT TO assistant_reader
    USING (customer_id = (SELECT customer FROM live_token()));


-- assistant_writer: its conversation, its turn, cards and audit entries. Nothing on orders -------

GRANT SELECT (
    id, conversation_id, customer_id, text, preset, token_budget, created_at, status, queue,
    language, outcomes, calls, dialogue, is_guest
), UPDATE (
    status, queue, lease_until, language, tier, outcomes, calls, model_rounds, prompt_tokens,
    output_tokens, cost, finished_at, dialogue
) ON assistant_turn TO assistant_writer;
CREATE POLICY writer_reads ON assistant_turn FOR SELECT TO assistant_writer
    USING (conversation_id = (SELECT conversation FROM live_token()));
CREATE POLICY writer_updates ON assistant_turn FOR UPDATE TO assistant_writer
    USING (id = (SELECT turn FROM live_token()));

GRANT SELECT (
    id, customer_id, conversation_id, turn_id, order_id, kind, status, selected, options, created_at,
    expires_at
), UPDATE (status), INSERT (
    id, customer_id, conversation_id, turn_id, kind, order_id, amount, review_reason, contents,
    created_at, expires_at, status, review_id, selected, options
) ON assistant_card TO assistant_writer;
CREATE POLICY writer_reads ON assistant_card FOR SELECT TO assistant_writer
    USING (customer_id = (SELECT customer FROM live_token() WHERE turn IS NOT NULL));
CREATE POLICY writer_proposes ON assistant_card FOR INSERT TO assistant_writer
    WITH CHECK (
        (customer_id, conversation_id, turn_id) = (SELECT * FROM live_token())
        AND status = 'open' AND review_id IS NULL
        AND expires_at < statement_timestamp() + interval '6 minutes'
    );
CREATE POLICY writer_replaces ON assistant_card FOR UPDATE TO assistant_writer
    USING (status = 'open' AND customer_id = (SELECT customer FROM live_token() WHERE turn IS NOT NULL))
    WITH CHECK (status = 'replaced');

GRANT SELECT (id, slug, language, title, body, questions, published)
    ON assistant_helparticle TO assistant_writer;
CREATE POLICY writer ON assistant_helparticle FOR SELECT TO assistant_writer
    USING (published AND EXISTS (SELECT FROM live_token()));

-- The catalogue is public, and without row-level security its text indexes stay usable.
GRANT SELECT (id, sku, title, author, price, currency, stock, release_date, url, description)
    ON bookstore_product TO assistant_writer;
GRANT SELECT (term, product_id) ON bookstore_productterm TO assistant_writer;
GRANT SELECT (word) ON bookstore_productword TO assistant_writer;

GRANT SELECT (name, "on") ON assistant_switch TO assistant_writer;
CREATE POLICY writer ON assistant_switch FOR SELECT TO assistant_writer
    USING (EXISTS (SELECT FROM live_token()));

-- Not `at`, `source` or `approved_by`: its entries are always dated now and marked as its own.
GRANT INSERT (
    user_id, customer_id, tool, arguments, decision, reason, result, "order", amount, currency,
    turn, card, policy
) ON audit_auditentry TO assistant_writer;
CREATE POLICY writer ON audit_auditentry FOR INSERT TO assistant_writer
    WITH CHECK (
        (user_id, customer_id, turn) = (SELECT customer, customer, turn FROM live_token())
        AND tool IN (
            'get_my_orders', 'check_refunds', 'search_help', 'preview_cancellation',
            'start_return', 'change_address', 'ask_human', 'find_books', 'report_problem',
            'withdraw_request', 'unknown_tool', 'turn', 'replace_card'
        )
    );
