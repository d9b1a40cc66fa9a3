"""A sweep as tables, plots and a report.

Names load on first use, because trainers import `statistics` and need no pandas or matplotlib.
"""

from tune_rl.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "analysis.results": ["SweepResults", "load_sweep"],
        "analysis.comparing": ["compare"],
        "analysis.curves": [
            "plot_diagnostic",
            "plot_learning_rates",
            "plot_scores",
            "plot_success_rate",
        ],
        "analysis.effects": [
            "plot_distributions_tried",
            "plot_effects",
            "plot_peak_rates",
            "plot_schedules_tried",
        ],
        "analysis.exploration": [
            "fixed_epsilons",
            "plot_arms",
            "plot_epsilons",
            "plot_worker_returns",
        ],
        "analysis.parameters": ["plot_importance", "plot_parameters"],
        "analysis.outcomes": ["plot_confirmation", "plot_family_tree", "plot_time"],
        "analysis.previews": ["preview_epsilons", "preview_schedules"],
        "analysis.responses": ["plot_responses"],
        "analysis.report": ["write_report"],
    },
)
