-- Null: nobody has chosen one, so the page takes the tenant's currency, or else the only one that its connections take.
ALTER TABLE pay_pages ALTER currency DROP NOT NULL;

-- Every page used to start in KES, and the console's form sent that back as if it had been chosen. So outside Kenya,
-- KES counts as a choice only if a program named a currency.
UPDATE pay_pages SET currency = NULL
WHERE currency = 'KES'
    AND tenant_id IN (SELECT id FROM tenants WHERE country <> 'KE')
    AND NOT EXISTS (
        SELECT FROM audit JOIN api_keys ON (api_keys.tenant_id, api_keys.id) = (audit.tenant_id, audit.actor)
        WHERE (audit.tenant_id, subject_id) = (pay_pages.tenant_id, pay_pages.tenant_id)
            AND after = 'pay_page_changed' AND note LIKE '%currency%');
