"""Where the money is: what each provider says that it holds, beside what the books say."""
