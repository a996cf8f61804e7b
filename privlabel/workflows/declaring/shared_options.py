"""The help of the options that mean the same in several functions. A function's own `Args` come first."""

SHARED_OPTIONS = {
    "study": "(DIR) The study's folder.",
    "attributes": "(ID,ID) Only these attributes or groups.",
    "taxonomy": "(FILE) Your own attributes or wordings; see `taxonomy`.",
    "split": "(NAME) Only the images of this split or subset.",
    "limit": "Only the first N images.",
    "columns": "(--column ROLE=NAME ...) Which column is the image, attribute, label, labels, annotator or split.",
    "minus_one": "(absent|unknown) What a label of -1 means; by default unknown where the file also has 0.",
    "output": "(FILE) Write the table as .csv, .tsv, .json, .jsonl, .parquet or .xlsx, in place of printing it.",
    "seed": "The same seed gives the same result.",
    "device": "(NAME) cpu, cuda, cuda:1 or mps; by default the best here.",
    "server": "(URL) An OpenAI-compatible server that runs the models, such as http://localhost:8000/v1.",
    "judge": "(rules|ID) The built-in judge, or a chat model.",
    "known": "True answers: the names.csv that `subjects build` keeps.",
    "subjects": "A table of image, subject: who must stay in one split.",
    "table": "(TABLE) The subjects. Columns: name, images, source, licence, basis.",
    "source": "(mediawiki|serpapi|table) Whose counts make the tiers.",
    "cutoffs": "(HIGH,MEDIUM[,LOW]) Each tier's least count, in place of the median.",
    "retier": "Set the tiers anew from the counts, and so move subjects of the last edition.",
    "accept_deletions": "Confirm that many answers were deleted on purpose.",
}
