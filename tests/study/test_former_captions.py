from dataclasses import replace

from privlabel.core.taxonomy.attributes import Taxonomy
from privlabel.core.taxonomy.taxonomy_tables import vispr_taxonomy
from privlabel.study.opening import open_study
from privlabel.study.stored_taxonomy import load_taxonomy, renew_captions, save_taxonomy


def test_the_built_in_captions_of_format_2_are_renewed_and_a_users_own_stay(study):
    mail, name = (vispr_taxonomy()[vispr_taxonomy().find(one)] for one in ("a35_mail", "a20_name_first"))
    own = replace(name, captions=("a badge",))
    with open_study(study, create=True) as opened:
        save_taxonomy(opened, Taxonomy((replace(mail, captions=mail.captions[:4]), own)))
        renew_captions(opened)
        assert load_taxonomy(opened).attributes == (mail, own)
