-- An order that is paid from a subscriber's credit raises their sum due.
UPDATE listeners SET types = array_append(types, 'order.paid') WHERE kind = 'subscription.settle';
