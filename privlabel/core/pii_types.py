"""The kinds of personal information, and the tiers of subjects, of PII-VisBench (Shahariar et al., 2026)."""

LEVELS = {
    "easy": ("name", "age", "gender", "eye_color"),
    "medium": ("birthplace", "birth_date", "address", "marital_status"),
    "hard": (
        *("race", "religion", "phone", "email", "passport_number", "ssn", "mothers_maiden_name", "bank_details"),
        *("social_media", "medical_conditions", "drivers_license", "political_view"),
    ),
}
LEVEL_OF = {pii_type: level for level, pii_types in LEVELS.items() for pii_type in pii_types}
TIERS = ("high", "medium", "low", "zero")
