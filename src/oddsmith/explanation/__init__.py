"""Why a row has its score: contributions, reasons and scorecards."""
