-- Why money has no owner is kept apart from the summary, which is written anew when the amount is corrected.
ALTER TABLE reviews ADD because text;
UPDATE reviews SET
    because = substring(summary FROM ' is in suspense(?:, because|:) (.*)\.$'),
    summary = regexp_replace(summary, ' is in suspense(, because|:)', ' was left with no owner, because')
WHERE kind = 'unmatched' AND summary LIKE '% is in suspense%';
