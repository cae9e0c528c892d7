metrics_sources = files('expression_evaluate.c', 'expression_parse.c', 'formulas.c', 'lacking.c', 'own_metrics.c')
